// Data files that are read again and again, and so must not change under a job.
#pragma once

#include <atomic>
#include <filesystem>

#include "kernels/system/files.hpp"
#include "kernels/system/read_errors.hpp"

namespace lockstep {

// While this lives, the checks below cover the file. Removing it, or giving its name to another, is no change.
class WatchedFile {
 public:
  // Before the first read from `opened`, which may be closed afterwards.
  WatchedFile(const std::filesystem::path& path, int opened);
  WatchedFile(const WatchedFile&) = delete;
  WatchedFile& operator=(const WatchedFile&) = delete;
  ~WatchedFile();

  size_t size() const { return stamp_.size(); }
  // Says that a reader got zeros in place of the file's bytes. A signal handler may call it.
  void note_lost_read();
  // Fails if anything that was read so far may be wrong.
  void check() const;

 private:
  friend class FileWatcher;

  void check_unwritten() const;

  FileStamp stamp_;
  File kept_open_;
  std::atomic<bool> has_lost_read_ = false;
  mutable std::atomic<bool> was_reported_ = false;
};

// Checks each one. It follows a pass over the data, before the result is used.
void check_watched_files();

// Follows the reading of a batch, and costs the same for any number of files. Of many files, it sees only the changes
// that are made from this host.
void check_watched_files_quickly();

// Fails if that has overlooked a change, so that steps may have been taken on wrong data.
void check_no_change_was_overlooked();

}  // namespace lockstep
