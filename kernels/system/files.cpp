#include "kernels/system/files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "kernels/system/read_errors.hpp"
#include "kernels/system/work.hpp"

namespace lockstep {

namespace fs = std::filesystem;

namespace {

constexpr const char* kDraftExtension = ".part";

bool leads_to(const fs::path& path, const struct stat& wanted) {
  struct stat found {};
  if (stat(path.c_str(), &found) == 0) return found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino;
  fail_if_transient(path);
  return false;
}

}  // namespace

File open_to_read(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    if (error) cannot_read(path, error.value());
    throw UnreadableFile(fmt::format("cannot read {}: it is not a regular file", path.string()));
  }
  File file(std::fopen(path.c_str(), "rbe"));
  if (!file) cannot_read(path);
  return file;
}

std::string read_file(const fs::path& path) {
  const File file = open_to_read(path);
  std::string content(FileStamp(path, fileno(file.get())).size(), '\0');
  content.resize(std::fread(content.data(), 1, content.size(), file.get()));
  if (std::ferror(file.get()) != 0) cannot_read(path);
  return content;
}

bool is_same_file(const fs::path& path, const fs::path& other) {
  struct stat status {};
  if (stat(other.c_str(), &status) == 0) return leads_to(path, status);
  fail_if_transient(other);
  return false;
}

bool is_same_file(const fs::path& path, std::FILE* opened) {
  struct stat status {};
  if (fstat(fileno(opened), &status) != 0) cannot_read(path);
  return leads_to(path, status);
}

void cannot_write(const fs::path& path, int reason) {
  if (reason == ENOSPC || reason == EDQUOT || reason == EFBIG)
    fail("cannot write {}: {}; make room and run the same command again", path.string(), std::strerror(reason));
  if (is_transient(reason)) fail("cannot write {}: {}", path.string(), std::strerror(reason));
  refuse("cannot write {}: {}", path.string(), std::strerror(reason));
}

bool AtomicFile::is_draft(const fs::path& path) {
  const std::string number = path.stem().extension().string();
  return path.extension() == kDraftExtension && number.size() == sizeof(".12345678") - 1 &&
         number.find_last_not_of("0123456789abcdef") == 0;
}

AtomicFile::AtomicFile(Destination destination)
    : destination_(std::move(destination)),
      draft_(fmt::format("{}.{:08x}{}", destination_.path.string(), std::random_device{}(), kDraftExtension)) {
  if (fs::is_other(fs::file_status(type_of_file(destination_.path))))
    refuse("cannot write {}: it is a device or a pipe, which would be replaced; name a file",
           destination_.path.string());
  destination_.check_owner();
  file_.reset(std::fopen(draft_.c_str(), "wbxe"));
  check(file_ != nullptr);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (file_) fs::remove(draft_, ignored);
}

void AtomicFile::write(const void* data, size_t bytes) {
  check(bytes == 0 || std::fwrite(data, 1, bytes, file_.get()) == bytes);
  note_work();
}

void AtomicFile::commit() {
  check(std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0);
  // If the folder changes hands after this, the draft goes with the old one, and the renaming fails.
  destination_.check_owner();
  check(std::rename(draft_.c_str(), destination_.path.c_str()) == 0);
  file_.reset();
  // The new name is on the disk only once its folder is. Some file systems cannot sync one.
  const File folder(std::fopen(fs::absolute(draft_).parent_path().c_str(), "re"));
  check(!folder || fsync(fileno(folder.get())) == 0 || errno == EINVAL);
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const int reason = errno;
  destination_.check_owner();
  cannot_write(destination_.path, reason);
}

void write_file(const Destination& destination, std::string_view content) {
  AtomicFile file(destination);
  file.write(content);
  file.commit();
}

}  // namespace lockstep
