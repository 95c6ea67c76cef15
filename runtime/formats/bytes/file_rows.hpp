#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "kernels/system/files.hpp"
#include "kernels/system/read_errors.hpp"

namespace lockstep {

// Rows of one size that stay in a file, and are read when they are wanted. Several threads may read at once.
class FileRows {
 public:
  // In a file of the user's, which must not change from now on.
  FileRows(const std::filesystem::path& path, size_t start, size_t row_bytes);
  // In a scratch file, which `name` stands for in messages.
  FileRows(std::shared_ptr<std::FILE> file, std::string name, size_t start, size_t row_bytes)
      : name_(std::move(name)), file_(std::move(file)), start_(start), row_bytes_(row_bytes) {}

  size_t row_bytes() const { return row_bytes_; }
  void read(int64_t first, int64_t count, std::byte* out) const;

 private:
  std::string name_;
  std::shared_ptr<std::FILE> file_;  // null if too many were open, so that each read opens it
  std::optional<FileStamp> stamp_;
  size_t start_, row_bytes_;
};

}  // namespace lockstep
