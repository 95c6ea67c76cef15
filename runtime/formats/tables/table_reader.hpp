#pragma once

#include "runtime/formats/tables/records.hpp"
#include "runtime/formats/tables/table_layout.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {

// The data rows of a CSV or TSV file, one at a time.
class TableReader {
 public:
  // How many lines and data rows lie behind.
  struct Progress {
    int64_t lines = 0, rows = 0;
  };

  TableReader(const std::filesystem::path& path, const Dialect& dialect, const std::vector<std::string>& expected,
              size_t run_bytes = kRunBytes);

  const std::string& name() const { return name_; }
  const TableLayout& layout() const { return *layout_; }
  size_t width() const { return layout_->names.size(); }
  // By name, or by number from 0. Refuses one that the table lacks.
  size_t find(const std::string& column) const;
  // Refuses a header without that name, also where it is a number.
  void check_has(const std::string& column) const;

  // False at the end. Refuses a row with too few or too many cells, or with other rows inside its quotes.
  bool next();
  std::string_view text(size_t column) const { return records_.cells()[column]; }
  // NaN for a cell that holds none. Returns whether all hold one.
  bool numbers(std::span<const size_t> columns, double* out) const {
    return parse_padded_numbers(records_.cells(), columns, layout_->decimal, out);
  }
  Progress progress() const { return {records_.next_line() - 1, row_}; }

  bool counts_empty_rows() const { return counts_empty_rows_; }

  // For reading runs of rows side by side, as in Records.
  bool take(RowRun& run) { return records_.take(run); }
  void check_end(Progress behind) const { records_.check_end(behind.lines + 1); }
  TableReader of_run(const RowRun& run, Progress behind) const { return {*this, run, behind}; }

  // For messages.
  std::string column_name(size_t column) const;
  std::string place(size_t column) const;

 private:
  TableReader(const TableReader& whole, const RowRun& run, Progress behind);

  void check_quotes_hold_no_rows() const;

  std::string name_;
  std::shared_ptr<const TableLayout> layout_;
  Records records_;
  int64_t row_ = 0;
  bool counts_empty_rows_ = false;
};

}  // namespace lockstep
