#pragma once

#include "runtime/formats/numbers.hpp"
#include "runtime/formats/records.hpp"
#include "runtime/formats/table_layout.hpp"

namespace lockstep {

// The data rows of a CSV or TSV file, one at a time.
class TableReader {
 public:
  TableReader(const std::filesystem::path& path, const Dialect& dialect, const std::vector<std::string>& expected);

  const std::string& name() const { return name_; }
  const TableLayout& layout() const { return layout_; }
  size_t width() const { return layout_.names.size(); }
  // By name, or by number from 0. Refuses one that the table lacks.
  size_t find(const std::string& column) const;

  // False at the end. Refuses a row with too few or too many cells.
  bool next();
  std::string_view text(size_t column) const { return records_.cells()[column]; }
  // NaN if the cell holds none.
  double number(size_t column) const { return parse_padded_number(text(column), layout_.decimal); }

  // For messages.
  std::string column_name(size_t column) const;
  std::string place(size_t column) const;

 private:
  std::string name_;
  TableLayout layout_;
  Records records_;
  int64_t row_ = 0;
};

}  // namespace lockstep
