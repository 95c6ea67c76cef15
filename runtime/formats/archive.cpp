#include "runtime/formats/archive.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {

std::vector<std::string> Archive::expand(const std::string& key) const {
  const std::string wanted = key.substr(key.starts_with('/') ? 1 : 0);
  if (const auto found = find_name(keys_, wanted, name_)) return {keys_[*found]};
  std::vector<std::string> below;
  std::ranges::copy_if(keys_, std::back_inserter(below),
                       [&](const std::string& other) { return parent_of(other) == wanted + "/"; });
  if (!below.empty()) return below;
  if (const auto found = find_name(all_keys_, wanted, name_)) return {all_keys_[*found]};
  refuse("{} has no array '{}'; it holds {}", name_, key, listed(all_keys_));
}

FileKind kind_of_file(const std::filesystem::path& path) {
  using namespace std::string_view_literals;
  const std::string start = ByteSource(path).read_some(6);
  const std::filesystem::path extension = (path.extension() == ".gz" ? path.stem() : path).extension();
  if (start.starts_with("root\0"sv))
    refuse("{} is a ROOT file; save its tree as .npz with uproot, as the manual's page on data shows", path.string());
  if (start.starts_with("PK\3\4") || extension == ".npz") return FileKind::npz;
  if (start.starts_with("\x89HDF") || extension == ".h5" || extension == ".hdf5") return FileKind::hdf5;
  const bool is_array = start == "\x93NUMPY" || start.starts_with("\0\0"sv) || extension == ".npy";
  return is_array ? FileKind::array : FileKind::table;
}

std::unique_ptr<Archive> open_archive(const std::filesystem::path& path, HostStore& store) {
  auto archive = kind_of_file(path) == FileKind::npz ? open_npz(path, store) : open_hdf5(path, store);
  if (archive->keys().empty())
    refuse("{} holds no arrays of numbers; if it is a spreadsheet or an archive of tables, give CSV files",
           path.string());
  return archive;
}

}  // namespace lockstep
