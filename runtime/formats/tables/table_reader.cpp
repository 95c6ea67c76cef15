#include "runtime/formats/tables/table_reader.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {

TableReader::TableReader(const std::filesystem::path& path, const Dialect& dialect,
                         const std::vector<std::string>& expected, size_t run_bytes)
    : name_(path.string()),
      layout_(std::make_shared<TableLayout>(TableLayout::of(path, dialect, expected))),
      records_(path, {.delimiter = layout_->delimiter, .knows_stray_quotes = !dialect.has_format_1_rules}, run_bytes),
      counts_empty_rows_(dialect.counts_empty_rows) {
  for (size_t i = layout_->title_rows + (layout_->has_header ? 1 : 0); i > 0; --i) records_.next();
  if (counts_empty_rows_) records_.count_empty_rows(width() == 1 ? EmptyRows::all : EmptyRows::with_delimiters);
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
  if (layout_->has_header) check_has(column);
  refuse("{} has no column {}: it has no header that names all its columns, so they go by number, from 0 to {}", name_,
         shown(column), width() - 1);
}

void TableReader::check_has(const std::string& column) const {
  if (!find_name(layout_->names, column, name_))
    refuse("{} has no column {}; its columns are {}", name_, shown(column), listed(layout_->names));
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
  if (records_.next_line() - records_.line() > 1 && !layout_->has_format_1_rules) check_quotes_hold_no_rows();
  return true;
}

// Two stray quotes, as in "big and later 12", are well-formed text. It shows in that each of its lines is a row.
void TableReader::check_quotes_hold_no_rows() const {
  const Separators separators = records_.separators();
  for (size_t column = 0; column < width(); ++column) {
    size_t at = column;
    int rows = 1;
    bool has_numbers = false;
    bool fits = true;
    for (std::string_view rest = text(column); fits;) {
      const size_t end =
          std::ranges::find_if(rest, [&](char letter) { return separators.ends_cell(letter); }) - rest.begin();
      const std::string_view cell = rest.substr(0, std::min(end, rest.find('\r')));
      const bool is_blank_line = at == 0 && cell.empty() && rest.starts_with(separators.newline);
      if (at != column && layout_->holds_numbers[at] && !is_gap(cell)) fits = has_numbers = is_number(cell);
      if (end == rest.size()) break;
      if (rest[end] != separators.newline) {
        fits = fits && ++at < width();
      } else if (!is_blank_line) {
        fits = fits && std::exchange(at, 0) + 1 == width();
        ++rows;
      }
      rest.remove_prefix(end + 1);
    }
    if (fits && at == column && rows > (has_numbers ? 1 : 2) && width() > 1) {
      refuse(
          "{}: a quote opens here and closes {} rows later, which would make them one cell; remove the stray quotes, "
          "or put those cells in quotes and double them",
          place(column), rows - 1);
    }
  }
}

std::string TableReader::column_name(size_t column) const {
  return "column " + (layout_->has_header ? shown(layout_->names[column]) : layout_->names[column]);
}

std::string TableReader::place(size_t column) const {
  return fmt::format("{}, line {} (row {}), {}", name_, records_.line(), row_, column_name(column));
}

}  // namespace lockstep
