#include "runtime/formats/table_layout.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/formats/names.hpp"
#include "runtime/formats/numbers.hpp"
#include "runtime/formats/records.hpp"

namespace lockstep {
namespace {

constexpr size_t kSampledRows = 200, kSampledCells = 100'000;

using Row = std::vector<std::string>;
using Sample = std::vector<Row>;

bool is_number(const std::string& cell) {
  return !std::isnan(parse_number(cell, '.')) || !std::isnan(parse_number(cell, ','));
}

size_t filled_cells(const Row& row) { return row.size() - std::ranges::count(row, ""); }

// Without empty cells at the end.
size_t used_width(const Row& row) {
  size_t width = row.size();
  while (width > 0 && row[width - 1].empty()) --width;
  return width;
}

Sample sample_of(const std::filesystem::path& path, char delimiter) {
  Records records(path, delimiter);
  Sample rows;
  try {
    for (size_t cells = 0; rows.size() < kSampledRows && cells < kSampledCells && records.next();)
      cells += rows.emplace_back(records.cells().begin(), records.cells().end()).size();
  } catch (const InputError&) {
    // A wrong delimiter can leave a quote open. A real fault comes up again when the table is read.
    if (rows.empty()) throw;
  }
  return rows;
}

// The one that splits the last rows and yields the most numbers. On a tie, commas are decimal marks.
char find_delimiter(const std::filesystem::path& path) {
  char best = 0;
  int64_t most = -1;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    if (candidate == ' ' && best != 0) break;
    const Sample rows = sample_of(path, candidate);
    const auto last = std::span(rows).subspan(rows.size() / 2);
    int64_t numbers = 0;
    size_t split = 0;
    for (const Row& row : last) {
      numbers += std::ranges::count_if(row, is_number);
      split += row.size() > 1 ? 1 : 0;
    }
    if (2 * split < last.size() || numbers <= most || (candidate == ' ' && numbers == 0)) continue;
    best = candidate;
    most = numbers;
  }
  return best != 0 ? best : ',';
}

// The later half of the sample is taken to be data. A few rows of another length do not count.
std::vector<bool> find_numeric_columns(const Sample& rows) {
  const auto data = std::span(rows).subspan(rows.size() / 2);
  std::map<size_t, int> lengths;
  for (const Row& row : rows) ++lengths[row.size()];
  const size_t usual = std::ranges::max(data, {}, [&](const Row& row) { return lengths[row.size()]; }).size();
  size_t width = 0;
  std::vector<int> lead(usual);  // of numbers over text
  for (const Row& row : data) {
    if (row.size() != usual) continue;
    width = std::max(width, used_width(row));
    for (size_t i = 0; i < usual; ++i) lead[i] += is_number(row[i]) ? 1 : row[i].empty() ? 0 : -1;
  }
  std::vector<bool> numeric(width);
  for (size_t i = 0; i < width; ++i) numeric[i] = lead[i] >= 0;
  return numeric;
}

bool looks_like_data(const Row& row, const std::vector<bool>& numeric) {
  if (row.size() < numeric.size()) return false;
  int64_t numbers = 0;
  for (size_t i = 0; i < numeric.size(); ++i) numbers += numeric[i] && is_number(row[i]) ? 1 : 0;
  return numbers > 0 && 2 * numbers >= std::ranges::count(numeric, true);
}

// As pandas heads columns that have no names.
bool counts_from_zero(const Row& row) {
  const size_t skipped = row[0].empty() ? 1 : 0;
  size_t count = 0;
  while (skipped + count < row.size() && row[skipped + count] == std::to_string(count)) ++count;
  return count >= 3 && skipped + count + 1 >= row.size();
}

std::optional<size_t> find_header(const std::string& file, const Sample& rows, const std::vector<bool>& numeric,
                                  const Dialect& dialect, const std::vector<std::string>& expected) {
  const size_t first_data =
      std::ranges::find_if(rows, [&](const Row& row) { return looks_like_data(row, numeric); }) - rows.begin();
  std::optional<size_t> wordy;
  for (size_t i = 0; i <= first_data && i < rows.size(); ++i) {
    const Row& row = rows[i];
    if (used_width(row) < numeric.size() || 2 * filled_cells(row) < numeric.size()) continue;
    if (std::ranges::find_first_of(row, expected, is_same_name) != row.end()) return i;
    const bool has_words =
        std::ranges::none_of(row, is_number) && (row.size() == 1 || std::set(row.begin(), row.end()).size() > 1);
    if (first_data == rows.size()) {  // only text, as in a file of labels, which repeat
      if (has_words && std::ranges::count(rows, row) == 1) return i;
      return dialect.header ? std::optional(i) : std::nullopt;
    }
    if (!wordy && (has_words || (i == first_data && dialect.header))) wordy = i;
    if (!wordy && counts_from_zero(row))
      refuse("{} starts with 0, 1, 2, which may be a header or data; set data.header to true or false", file);
  }
  return wordy;
}

bool may_group_thousands(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t place = cell.find(mark);
  return place >= 1 && place <= 3 && cell.size() == place + 4 && cell[0] != '0';
}

// Semicolons usually go with decimal commas. The other mark counts only where it cannot be grouping thousands.
char find_decimal(const std::string& file, std::span<const Row> data, char delimiter) {
  const char usual = delimiter == ';' ? ',' : '.';
  const char other = delimiter == ';' ? '.' : ',';
  int for_usual = 0;
  int for_other = 0;
  const std::string* doubtful = nullptr;
  for (const Row& row : data) {
    for (const std::string& cell : row) {
      if (!is_number(cell)) continue;
      if (may_group_thousands(cell, other)) {
        doubtful = &cell;
        continue;
      }
      for_usual += cell.find(usual) != std::string::npos ? 1 : 0;
      for_other += cell.find(other) != std::string::npos ? 1 : 0;
    }
  }
  if (for_usual + for_other == 0 && doubtful != nullptr) {
    refuse(
        "{}: the mark in {} may stand for decimals or thousands; set data.decimal to {}, or save the file without "
        "thousands separators",
        file, shown(*doubtful), other == ',' ? "comma" : "point");
  }
  return for_other > for_usual ? other : usual;
}

}  // namespace

TableLayout TableLayout::of(const std::filesystem::path& path, const Dialect& dialect,
                            const std::vector<std::string>& expected) {
  const std::string file = path.string();
  TableLayout layout;
  layout.delimiter = dialect.delimiter != 0 ? dialect.delimiter : find_delimiter(path);
  Sample rows = sample_of(path, layout.delimiter);
  if (rows.empty()) refuse("{} is empty", file);
  for (Row& row : rows) {  // numpy.savetxt writes the header as a comment
    if (row[0] == "#" && layout.delimiter == ' ' && row.size() > 1) row.erase(row.begin());
    if (row[0].starts_with("# ")) row[0].erase(0, 2);
  }
  layout.holds_numbers = find_numeric_columns(rows);
  const size_t width = layout.holds_numbers.size();

  const auto header =
      dialect.header == false ? std::nullopt : find_header(file, rows, layout.holds_numbers, dialect, expected);
  layout.has_header = header.has_value();
  if (header) {
    layout.title_rows = *header;
    layout.names.assign(rows[*header].begin(), rows[*header].begin() + used_width(rows[*header]));
  } else {
    const auto is_title = [&](const Row& row) {
      return std::ranges::none_of(row, is_number) && (row.size() < width || (width > 1 && used_width(row) == 1));
    };
    layout.title_rows = std::ranges::find_if_not(rows, is_title) - rows.begin();
    for (size_t i = 0; i < width; ++i) layout.names.push_back(std::to_string(i));
  }
  if (layout.names.size() > kMostColumns)
    refuse("{} has {} columns, past the limit of {}; save it as .npy", file, layout.names.size(), kMostColumns);
  layout.holds_numbers.resize(layout.names.size(), true);
  const auto data = std::span(rows).subspan(layout.title_rows + (header ? 1 : 0));
  layout.decimal = dialect.decimal != 0 ? dialect.decimal : find_decimal(file, data, layout.delimiter);
  return layout;
}

}  // namespace lockstep
