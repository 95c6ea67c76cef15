#include "kernels/core/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "kernels/core/error.hpp"

namespace lockstep {

File open_to_read(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    refuse("cannot read {}: {}", path.string(), error ? error.message() : "it is not a regular file");
  }
  File file(std::fopen(path.c_str(), "rbe"));
  if (!file) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  const File file = open_to_read(path);
  std::string content(std::filesystem::file_size(path), '\0');
  if (std::fread(content.data(), 1, content.size(), file.get()) != content.size()) {
    refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return content;
}

void cannot_write(const std::filesystem::path& path) {
  const int reason = errno;
  if (reason == ENOSPC || reason == EDQUOT || reason == EFBIG)
    fail("cannot write {}: {}; make room and run the same command again", path.string(), std::strerror(reason));
  if (reason == EIO) fail("cannot write {}: {}", path.string(), std::strerror(reason));
  refuse("cannot write {}: {}", path.string(), std::strerror(reason));
}

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      draft_(fmt::format("{}.{:08x}{}", path_.string(), std::random_device{}(), kDraftExtension)),
      file_(std::fopen(draft_.c_str(), "wbxe")) {
  check(file_ != nullptr);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (file_) std::filesystem::remove(draft_, ignored);
}

void AtomicFile::write(const void* data, size_t bytes) {
  check(bytes == 0 || std::fwrite(data, 1, bytes, file_.get()) == bytes);
}

void AtomicFile::commit() {
  check(std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0);
  check(std::rename(draft_.c_str(), path_.c_str()) == 0);
  file_.reset();
  // The new name is on the disk only once its folder is. Some file systems cannot sync one.
  const File folder(std::fopen(std::filesystem::absolute(path_).parent_path().c_str(), "re"));
  check(!folder || fsync(fileno(folder.get())) == 0 || errno == EINVAL);
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) cannot_write(path_);
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

}  // namespace lockstep
