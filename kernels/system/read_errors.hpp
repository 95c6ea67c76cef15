// Tells a file that the user must mend from a file system that fails for a while, and notices files that change.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "kernels/core/error.hpp"

namespace lockstep {

// A file that is missing, forbidden or the like. Nothing is known about its content.
class UnreadableFile : public InputError {
 public:
  using InputError::InputError;
};

// Whether the same call may well succeed later, as after EIO or ESTALE.
bool is_transient(int reason);

// Throws a failure, which is retried, for a transient `reason`, and else UnreadableFile.
[[noreturn]] void cannot_read(const std::filesystem::path& path, int reason = errno);

// Comes before a file is called damaged because a library could not read it. Clear errno before the library's call.
void fail_if_transient(const std::filesystem::path& path, int reason = errno);

// Follows links. A path that is wrong in any lasting way has the type not_found.
std::filesystem::file_type type_of_file(const std::filesystem::path& path);

// What a file was like when this was made. Make it before the first read, and check it after later ones.
class FileStamp {
 public:
  // `descriptor`, here and below, is the file itself if it is open. Otherwise the path is looked up.
  explicit FileStamp(std::filesystem::path path, int descriptor = -1);

  const std::filesystem::path& path() const { return path_; }
  size_t size() const { return status_.st_size; }
  // Fails if the file was cut or written to, or if its path no longer leads to it.
  void check_unchanged(int descriptor = -1) const;
  // For a reader that keeps the file open or mapped, and so is not harmed if it is removed or another takes its name.
  void check_unwritten(int descriptor = -1) const;

 private:
  bool is_still_there_unwritten(int descriptor) const;

  std::filesystem::path path_;
  struct stat status_ {};
};

}  // namespace lockstep
