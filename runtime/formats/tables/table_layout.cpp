#include "runtime/formats/tables/table_layout.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/formats/tables/records.hpp"
#include "runtime/formats/tables/table_header.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

constexpr size_t kSampledRows = 200, kSampledCells = 100'000;

Sample sample_of(const std::filesystem::path& path, char delimiter, const Dialect& dialect) {
  Records records(path, {.delimiter = delimiter, .knows_stray_quotes = !dialect.has_format_1_rules});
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
char find_delimiter(const std::filesystem::path& path, const Dialect& dialect) {
  char best = 0;
  int64_t most = -1;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    // Columns that are aligned by spaces may have a tab among them.
    const bool may_be_aligned = best == '\t' && most == 0 && !dialect.has_format_1_rules;
    if (candidate == ' ' && best != 0 && !may_be_aligned) break;
    const Sample rows = sample_of(path, candidate, dialect);
    const auto last = std::span(rows).subspan(rows.size() / 2);
    int64_t numbers = 0;
    int64_t cells = 0;
    size_t split = 0;
    for (const Row& row : last) {
      numbers += std::ranges::count_if(row, is_number);
      cells += std::ssize(row);
      split += row.size() > 1 ? 1 : 0;
    }
    if (2 * split < last.size() || numbers <= most || (candidate == ' ' && numbers == 0)) continue;
    if (candidate == ' ' && best != 0 && 2 * numbers <= cells) continue;
    best = candidate;
    most = numbers;
  }
  return best != 0 ? best : ',';
}

// The later half of the sample is taken to be data. A few rows of another length do not count.
std::vector<bool> find_numeric_columns(const Sample& rows, const Dialect& dialect) {
  const auto data = std::span(rows).subspan(rows.size() / 2);
  std::map<size_t, int> lengths;
  for (const Row& row : rows) ++lengths[row.size()];
  const size_t usual = std::ranges::max(data, {}, [&](const Row& row) { return lengths[row.size()]; }).size();
  size_t width = 0;
  std::vector<int> lead(usual);  // of numbers over text
  for (const Row& row : data) {
    if (row.size() != usual) continue;
    width = std::max(width, used_width(row));
    for (size_t i = 0; i < usual; ++i)
      lead[i] += is_number(row[i])                                                              ? 1
                 : (dialect.has_format_1_rules ? row[i].empty() : is_gap_among_numbers(row[i])) ? 0
                                                                                                : -1;
  }
  std::vector<bool> numeric(width);
  for (size_t i = 0; i < width; ++i) numeric[i] = lead[i] >= 0;
  return numeric;
}

// By all rows of `data`, now that it is known where they start.
void find_kinds_of_columns(TableLayout& layout, std::span<const Row> data) {
  for (size_t i = 0; i < layout.names.size(); ++i) {
    int numbers = 0;
    int words = 0;
    int dates = 0;
    for (const Row& row : data) {
      if (i >= row.size() || is_gap_among_numbers(row[i])) continue;
      ++(is_number(row[i]) ? numbers : words);
      dates += std::isnan(parse_date(row[i])) ? 0 : 1;
    }
    layout.holds_numbers[i] = numbers >= words;
    layout.holds_dates[i] = dates > numbers;
    layout.holds_words[i] = layout.holds_words[i] && numbers + dates == 0 && words > 0;
  }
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
  layout.delimiter = dialect.delimiter != 0 ? dialect.delimiter : find_delimiter(path, dialect);
  layout.has_format_1_rules = dialect.has_format_1_rules;
  Sample rows = sample_of(path, layout.delimiter, dialect);
  if (rows.empty()) refuse("{} is empty", file);
  for (Row& row : rows) {  // numpy.savetxt writes the header as a comment
    if (row[0] == "#" && layout.delimiter == ' ' && row.size() > 1) row.erase(row.begin());
    if (row[0].starts_with("# ")) row[0].erase(0, 2);
  }
  layout.holds_numbers = find_numeric_columns(rows, dialect);
  const size_t width = layout.holds_numbers.size();

  const auto header =
      dialect.header == false ? std::nullopt : find_header(file, rows, layout.holds_numbers, dialect, expected);
  layout.has_header = header.has_value();
  if (header) {
    layout.title_rows = header->row;
    layout.has_guessed_header = header->is_guess;
    const Row& names = rows[header->row];
    layout.names.resize(header->lacks_first_name ? 1 : 0);
    layout.names.insert(layout.names.end(), names.begin(), names.begin() + used_width(names));
  } else {
    const auto is_title = [&](const Row& row) {
      if (!dialect.has_format_1_rules && 2 * row.size() <= width && has_word_over_numbers(row, layout.holds_numbers))
        return true;
      return std::ranges::none_of(row, is_number) && (row.size() < width || (width > 1 && used_width(row) == 1));
    };
    layout.title_rows = std::ranges::find_if_not(rows, is_title) - rows.begin();
    for (size_t i = 0; i < width; ++i) layout.names.push_back(std::to_string(i));
  }
  if (layout.names.size() > kMostColumns)
    refuse("{} has {} columns, past the limit of {}; save it as .npy", file, layout.names.size(), kMostColumns);
  layout.holds_numbers.resize(layout.names.size(), true);
  const auto data = std::span(rows).subspan(layout.title_rows + (header ? 1 : 0));
  layout.holds_dates.resize(layout.names.size());
  layout.holds_words.resize(layout.names.size(), !dialect.has_format_1_rules);
  if (!dialect.has_format_1_rules) find_kinds_of_columns(layout, data);
  layout.decimal = dialect.decimal != 0 ? dialect.decimal : find_decimal(file, data, layout.delimiter);
  return layout;
}

}  // namespace lockstep
