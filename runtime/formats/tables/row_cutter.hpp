#pragma once

#include <exception>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/formats/bytes/byte_source.hpp"

namespace lockstep {

// After a run of rows, so many more bytes may be read.
constexpr size_t kRowPadding = 64;

// A quote that is not closed within so many bytes is a stray one.
constexpr size_t kLongestQuote = size_t{2} << 20U;

// What ends the cells and the rows of a table. A space as the delimiter stands for any run of spaces and tabs.
struct Separators {
  char delimiter, newline = '\n';
  bool knows_stray_quotes = true;

  static bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }
  bool ends_cell(char letter) const {
    return letter == delimiter || letter == newline || (delimiter == ' ' && letter == '\t');
  }
  // What may come before a cell's opening quote.
  bool is_padding(char letter) const {
    return is_space(letter) && letter != newline && (letter != delimiter || delimiter == ' ');
  }

  // `text` starts with the quote at a cell's start. Gives the size of the quoted part, or 1 for a stray quote, which is
  // a letter like any other: one that never closes, or only in the middle of a cell of a later line.
  // Unless the text `is_complete`, it gives nothing where more text could change the answer.
  std::optional<size_t> quoted_size(std::string_view text, bool is_complete) const;
};

// Whole rows, each with its line's end.
struct RowRun {
  std::vector<char> storage;
  size_t size = 0;

  std::string_view text() const { return {storage.data(), size}; }
  void assign(std::string_view rows);
  // Where so many more `bytes` may be written.
  char* room_for(size_t bytes);
};

// Cuts delimited text, plain or gzipped, into runs of whole rows as it is read. A line break in quotes ends no row.
// Blank lines at the file's end are left out.
class RowCutter {
 public:
  // A run is about `run_bytes` long, and has one row at least.
  RowCutter(const std::filesystem::path& path, Separators separators, size_t run_bytes);

  // With the file's own newline.
  Separators separators() const { return separators_; }
  // False where the file ends, or cannot be read further.
  bool next(RowRun& run);
  // Refuses a file that did not end after its last run. The row after that starts at `line`.
  void check_end(int64_t line) const;

 private:
  void read_more(RowRun& run);

  ByteSource source_;
  Separators separators_;
  size_t run_bytes_;
  std::string unfinished_;  // the start of the next row
  bool has_ended_ = false;
  std::exception_ptr read_error_;  // held back, since a row before it may have a fault
};

}  // namespace lockstep
