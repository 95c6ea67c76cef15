#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/tables/row_cutter.hpp"

namespace lockstep {

// Small enough to stay in a core's cache with its numbers.
constexpr size_t kRunBytes = size_t{512} << 10U;

// Which rows of nothing but empty cells count.
enum class EmptyRows { none, with_delimiters, all };

// Splits delimited text, plain or gzipped, into rows of cells, as it is read. Cells come without their quotes and
// the spaces around them, and at first rows of nothing but empty cells are passed over.
class Records {
 public:
  Records(const std::filesystem::path& path, Separators separators, size_t run_bytes = kRunBytes);

  Separators separators() const { return separators_; }
  void count_empty_rows(EmptyRows which) { empty_rows_ = which; }

  // False at the end.
  bool next();
  // Valid until the next row. After each, kCellPadding bytes may be read.
  std::span<const std::string_view> cells() const { return {cells_.data(), cell_count_}; }
  // Where the row starts, from 1, and where the next one would.
  int64_t line() const { return line_; }
  int64_t next_line() const { return next_line_; }

  // In place of next(): hands over the coming rows, unsplit. When that gives false, call check_end.
  bool take(RowRun& run);
  void check_end(int64_t line) const { file_->check_end(line); }
  // The rows of a run that was taken, which must outlive them. Any thread may ask, also during take().
  Records of_run(const RowRun& run, int64_t line) const { return {separators_, empty_rows_, run.text(), line}; }

 private:
  Records(Separators separators, EmptyRows empty_rows, std::string_view rows, int64_t line)
      : separators_(separators), empty_rows_(empty_rows), rest_(rows), next_line_(line) {}

  // Each takes the first row of rest_.
  void split();
  void split_quoted();

  void split_at_spaces(std::string_view row);
  void split_at_delimiters(std::string_view row);
  // Takes the cell at `at`, and leaves that on its end.
  std::string_view read_cell(const char*& at);
  std::string_view* room_for(size_t cells);

  std::unique_ptr<RowCutter> file_;  // null for a run
  Separators separators_;
  EmptyRows empty_rows_ = EmptyRows::none;
  RowRun run_;
  std::string_view rest_;
  int64_t line_ = 0, next_line_ = 1;
  std::vector<std::string_view> cells_;
  size_t cell_count_ = 0;
  std::deque<std::string> unquoted_;
};

}  // namespace lockstep
