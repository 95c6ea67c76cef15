#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "runtime/formats/bytes/mapped_file.hpp"

struct gzFile_s;

namespace lockstep {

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
  // Fails if what was read so far, also from the mapped rest, may be wrong because the file has changed.
  void check_unchanged() const;

 private:
  std::filesystem::path path_;
  int descriptor_;  // which file_ closes
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  FileStamp stamp_;
  std::shared_ptr<const MappedFile> mapped_;
  size_t position_ = 0;
};

}  // namespace lockstep
