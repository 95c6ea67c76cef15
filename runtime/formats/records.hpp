#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/byte_source.hpp"

namespace lockstep {

// Splits delimited text, plain or gzipped, into rows of cells, as it is read. Cells come without their quotes and
// the spaces around them, and rows of nothing but empty cells are passed over.
class Records {
 public:
  // A space as the delimiter stands for any run of spaces and tabs.
  Records(const std::filesystem::path& path, char delimiter);

  // False at the end of the file.
  bool next();
  // Valid until the next row. After each, kCellPadding bytes may be read.
  const std::vector<std::string_view>& cells() const { return cells_; }
  // Where the row starts, from 1.
  int64_t line() const { return line_; }

 private:
  // These return how many bytes the row took, or 0 if `text` ends before it does.
  size_t split(std::string_view text);
  size_t split_quoted(std::string_view text);
  bool refill();

  ByteSource source_;
  char delimiter_, newline_ = '\n';
  std::string buffer_;
  size_t position_ = 0;
  bool has_ended_ = false;
  int64_t line_ = 0, next_line_ = 1;
  std::vector<std::string_view> cells_;
  std::vector<std::string> unquoted_;
};

}  // namespace lockstep
