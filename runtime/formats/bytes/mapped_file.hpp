#pragma once

#include <csignal>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {

// Part of an open file that only this program writes, read-only, or new memory if `descriptor` is negative.
std::shared_ptr<std::byte> map_memory(size_t bytes, int descriptor, const std::string& name, size_t offset = 0);

// All of a user's file, read-only and watched. If it is cut short or its disk fails, a read gives zeros in place of
// SIGBUS, and the checks of watched files fail from then on.
class MappedFile {
 public:
  // `opened` may be closed afterwards.
  MappedFile(const std::filesystem::path& path, int opened);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::byte* data() const { return memory_.get(); }
  size_t size() const { return size_; }
  void check() const { watched_.check(); }

 private:
  static void on_bus_error(int signal, siginfo_t* fault, void* context);

  WatchedFile watched_;
  size_t size_;
  std::shared_ptr<std::byte> memory_;  // null for an empty file
};

}  // namespace lockstep
