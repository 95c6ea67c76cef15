#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

struct gzFile_s;

namespace lockstep {

// Part of an open file, read-only, or new memory if `descriptor` is negative.
std::shared_ptr<std::byte> map_memory(size_t bytes, int descriptor, const std::string& name, size_t offset = 0);

// A file, plain or gzipped, read from its start.
class ByteSource {
 public:
  explicit ByteSource(std::filesystem::path path);

  std::string name() const { return path_.string(); }
  // Fewer than `count` bytes only at the end of the file.
  std::string read_some(size_t count);
  size_t fill(void* to, size_t count);
  // Refuses a file that ends early.
  std::string read(size_t count);
  // Refuses more than `most` bytes.
  std::string read_to_end(size_t most);
  // The rest, which must be exactly `count` bytes: mapped if the file is plain, else unpacked into memory.
  std::shared_ptr<const std::byte> rest(size_t count);

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  size_t position_ = 0;
};

}  // namespace lockstep
