#include "tests/support/scratch.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <cstdlib>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"

namespace lockstep::test {

namespace fs = std::filesystem;

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "lockstep-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("cannot make {}", pattern);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(const std::string& name, const std::string& content) const {
  fs::create_directories((path_ / name).parent_path());
  write_file(path_ / name, content);
  return path_ / name;
}

fs::path Scratch::write_gzipped(const std::string& name, const std::string& content) const {
  gzFile file = gzopen((path_ / name).c_str(), "wb");
  const size_t written = gzfwrite(content.data(), 1, content.size(), file);
  if (gzclose(file) != Z_OK || written != content.size()) fail("cannot write {}", name);
  return path_ / name;
}

fs::path Scratch::write_array(const std::string& name, const Shape& shape, const std::vector<float>& values) const {
  return write(name,
               npy_file(fmt::format("'descr': '<f4', 'fortran_order': False, 'shape': ({},)", fmt::join(shape, ", ")),
                        bytes_of(values)));
}

std::string Scratch::read(const std::string& name) const { return read_file(path_ / name); }

std::map<std::string, std::string> Scratch::contents() const {
  std::map<std::string, std::string> all;
  for (const auto& entry : fs::recursive_directory_iterator(path_))
    all[entry.path()] = entry.is_regular_file() ? read_file(entry.path()) : "";
  return all;
}

std::string npy_file(const std::string& fields, const std::string& data, int version) {
  const std::string header = "{" + fields + ", }\n";
  const std::string length = bytes_of(std::vector{header.size()}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + static_cast<char>(version) + '\0' + length + header + data;
}

}  // namespace lockstep::test
