#pragma once

#include <cerrno>
#include <concepts>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// Throws as cannot_read() does, also for what is not a regular file.
File open_to_read(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path);

// Through links of both kinds. False if there is no such file.
bool is_same_file(const std::filesystem::path& path, const std::filesystem::path& other);
bool is_same_file(const std::filesystem::path& path, std::FILE* opened);

// A full or failing disk is a failure; a path that cannot be written is bad input.
[[noreturn]] void cannot_write(const std::filesystem::path& path, int reason = errno);

// Throws if a folder is no longer this job's to write.
using OwnerCheck = std::function<void()>;

// Where a file is to be written. Any path converts to one.
struct Destination {
  template <std::convertible_to<std::filesystem::path> Path>
  Destination(
      Path file, OwnerCheck check = [] {})
      : path(std::move(file)), check_owner(std::move(check)) {}

  std::filesystem::path path;
  OwnerCheck check_owner;
};

// A file that appears under its name, whole, at commit(), or not at all. That holds through a power cut.
class AtomicFile {
 public:
  // Whether that is the name of one before its commit.
  static bool is_draft(const std::filesystem::path& path);

  explicit AtomicFile(Destination destination);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, size_t bytes);
  void write(std::string_view text) { write(text.data(), text.size()); }
  // For a library that writes and seeks by itself.
  std::FILE* stream() const { return file_.get(); }
  void commit();

 private:
  void check(bool succeeded) const;

  Destination destination_;
  std::filesystem::path draft_;
  File file_;
};

void write_file(const Destination& destination, std::string_view content);

}  // namespace lockstep
