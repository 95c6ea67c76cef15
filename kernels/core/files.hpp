#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace lockstep {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// Refuses a path that cannot be read or is not a regular file.
File open_to_read(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path);

// Throws errno's reason. A full or failing disk is a failure; a path that cannot be written is bad input.
[[noreturn]] void cannot_write(const std::filesystem::path& path);

// A file that appears under its name, whole, at commit(), or not at all. That holds through a power cut.
class AtomicFile {
 public:
  static constexpr const char* kDraftExtension = ".part";

  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, size_t bytes);
  void write(std::string_view text) { write(text.data(), text.size()); }
  void commit();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_, draft_;
  File file_;
};

void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace lockstep
