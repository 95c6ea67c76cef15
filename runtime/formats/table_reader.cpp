#include "runtime/formats/table_reader.hpp"

#include <algorithm>
#include <charconv>

#include "kernels/core/error.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {

TableReader::TableReader(const std::filesystem::path& path, const Dialect& dialect,
                         const std::vector<std::string>& expected, size_t run_bytes)
    : name_(path.string()),
      layout_(std::make_shared<TableLayout>(TableLayout::of(path, dialect, expected))),
      records_(path, layout_->delimiter, run_bytes) {
  for (size_t i = layout_->title_rows + (layout_->has_header ? 1 : 0); i > 0; --i) records_.next();
}

TableReader::TableReader(const TableReader& whole, const RowRun& run, Progress behind)
    : name_(whole.name_),
      layout_(whole.layout_),
      records_(whole.records_.of_run(run, behind.lines + 1)),
      row_(behind.rows) {}

size_t TableReader::find(const std::string& column) const {
  if (const auto found = find_name(layout_->names, column, name_)) return *found;
  size_t number = width();
  const char* end = column.data() + column.size();
  if (std::from_chars(column.data(), end, number).ptr == end && number < width()) return number;
  if (layout_->has_header)
    refuse("{} has no column {}; its columns are {}", name_, shown(column), listed(layout_->names));
  refuse("{} has no column {}: it has no header that names all its columns, so they go by number, from 0 to {}", name_,
         shown(column), width() - 1);
}

bool TableReader::next() {
  if (!records_.next()) return false;
  ++row_;
  const std::span cells = records_.cells();
  if (cells.size() < width() || !std::ranges::all_of(cells.subspan(width()), &std::string_view::empty)) {
    refuse(
        "{}, line {} (row {}): it has {} cells, starting with {}, but the table has {} columns; mend or remove that "
        "row",
        name_, records_.line(), row_, cells.size(), shown(cells[0]), width());
  }
  return true;
}

std::string TableReader::column_name(size_t column) const {
  return "column " + (layout_->has_header ? shown(layout_->names[column]) : layout_->names[column]);
}

std::string TableReader::place(size_t column) const {
  return fmt::format("{}, line {} (row {}), {}", name_, records_.line(), row_, column_name(column));
}

}  // namespace lockstep
