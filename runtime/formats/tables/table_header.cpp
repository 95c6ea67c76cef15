#include "runtime/formats/tables/table_header.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>
#include <iterator>
#include <set>
#include <span>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

using Rows = std::span<const Row>;

size_t filled_cells(const Row& row) { return row.size() - std::ranges::count(row, ""); }

bool has_no_repeats(const Row& row) {
  std::set<std::string> names(row.begin(), row.end());
  names.erase("");
  return names.size() == filled_cells(row);
}

bool has_any(const Row& row, const Row& names) {
  return std::ranges::find_first_of(row, names, is_same_name) != row.end();
}

bool has_most(const Row& row, const Row& names) {
  const std::set<std::string> cells(row.begin(), row.end());
  const auto found = std::ranges::count_if(names, [&](const std::string& name) { return cells.contains(name); });
  return 2 * found > std::ssize(names) && has_no_repeats(row);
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

int64_t times_in_column(Rows rows, size_t column, const std::string& cell) {
  return std::ranges::count_if(rows, [&](const Row& row) { return column < row.size() && row[column] == cell; });
}

// For a row without numbers: whether it has gaps in their place, or else most of its cells come again below it.
bool has_values_of_text(const Row& row, Rows below, const std::vector<bool>& numeric) {
  if (has_word_over_numbers(row, numeric)) return false;
  size_t again = 0;
  for (size_t i = 0; i < numeric.size(); ++i) {
    if (row[i].empty()) continue;
    if (numeric[i] && is_gap(row[i])) return true;
    again += times_in_column(below, i, row[i]) > 0 ? 1 : 0;
  }
  return 2 * again > filled_cells(row);
}

// Weighs the signs that a row with numbers holds names, such as years or wavelengths, against the rows below it.
class NumberedRow {
 public:
  NumberedRow(const Row& row, Rows below, const std::vector<bool>& numeric) : row_(row), numeric_(numeric) {
    std::ranges::copy_if(below, std::back_inserter(below_),
                         [&](const Row& other) { return other.size() >= numeric.size(); });
    for (size_t i = 0; i < numeric.size(); ++i) {
      if (numeric[i] && is_number(row[i])) columns_.push_back(i);
    }
  }

  // One sign may be chance.
  bool is_header() const {
    if (below_.empty() || !has_no_repeats(row_)) return false;
    if (has_word_over_numbers(row_, numeric_)) return true;
    if (columns_.empty()) return false;
    const std::vector<double> numbers = numbers_of(row_);
    const bool are_years = std::ranges::all_of(numbers, [](double year) { return year >= 1800 && year <= 2100; });
    const bool is_far = holds_for_most(&NumberedRow::is_far_off);
    const bool is_bare = holds_for_most(&NumberedRow::lacks_the_usual_fraction);
    const bool is_sorted = columns_.size() >= 5 && stands_out(is_monotonic);
    const bool is_index = row_[0].empty() && times_in_column(below_, 0, "") == 0;
    const bool signs[] = {is_far, is_bare, is_sorted, is_spaced(), is_far && are_years, is_index, has_lone_word()};
    return std::ranges::count(signs, true) >= 2;
  }

  bool is_doubtful() const { return counts_from_zero(row_) || (below_.size() >= 10 && is_spaced()); }

 private:
  static double number_in(const std::string& cell) {
    return std::fmax(parse_number(cell, '.'), parse_number(cell, ','));
  }

  static bool is_monotonic(const std::vector<double>& numbers) {
    return std::ranges::adjacent_find(numbers, std::not_fn(std::less{})) == numbers.end() ||
           std::ranges::adjacent_find(numbers, std::not_fn(std::greater{})) == numbers.end();
  }

  static bool has_even_steps(const std::vector<double>& numbers) {
    const double step = numbers[1] - numbers[0];
    return std::ranges::adjacent_find(numbers, [&](double a, double b) {
             return !(std::abs(b - a - step) < 1e-6 * std::abs(step));
           }) == numbers.end();
  }

  std::vector<double> numbers_of(const Row& row) const {
    std::vector<double> numbers;
    numbers.reserve(columns_.size());
    for (const size_t column : columns_) numbers.push_back(number_in(row[column]));
    return numbers;
  }

  bool stands_out(bool (*has_pattern)(const std::vector<double>&)) const {
    const auto others = std::ranges::count_if(below_, [&](const Row& row) { return has_pattern(numbers_of(row)); });
    return has_pattern(numbers_of(row_)) && 50 * others <= std::ssize(below_);
  }

  bool is_spaced() const { return columns_.size() >= 3 && stands_out(has_even_steps); }

  bool holds_for_most(bool (NumberedRow::*holds)(size_t) const) const {
    return 4 * std::ranges::count_if(columns_, std::bind_front(holds, this)) >= 3 * std::ssize(columns_);
  }

  // Further from the column's other values than they are from each other.
  bool is_far_off(size_t column) const {
    double least = INFINITY;
    double greatest = -INFINITY;
    for (const Row& row : below_) {
      least = std::fmin(least, number_in(row[column]));
      greatest = std::fmax(greatest, number_in(row[column]));
    }
    const double value = number_in(row_[column]);
    return below_.size() >= 5 && least < greatest && std::max(least - value, value - greatest) > greatest - least;
  }

  bool lacks_the_usual_fraction(size_t column) const {
    const auto has_mark = [&](const Row& row) { return row[column].find_first_of(".,") != std::string::npos; };
    return !has_mark(row_) && 5 * std::ranges::count_if(below_, has_mark) >= 4 * std::ssize(below_);
  }

  // Such as `label`, above labels that repeat.
  bool has_lone_word() const {
    for (size_t i = 0; i < numeric_.size(); ++i) {
      if (numeric_[i] || is_gap(row_[i]) || times_in_column(below_, i, row_[i]) > 0) continue;
      const auto repeats = [&](const Row& row) { return times_in_column(below_, i, row[i]) > 1; };
      if (10 * std::ranges::count_if(below_, repeats) >= 9 * std::ssize(below_)) return true;
    }
    return false;
  }

  const Row& row_;
  const std::vector<bool>& numeric_;
  Sample below_;
  std::vector<size_t> columns_;  // where the row has a number above numbers
};

// R's write.table names every column but the first, which holds a different name for each row.
std::optional<Header> header_above_row_names(const Sample& rows, const std::vector<bool>& numeric,
                                             const Row& expected) {
  const auto first = std::ranges::find_if(rows, [&](const Row& row) { return row.size() >= numeric.size(); });
  if (first == rows.begin() || first == rows.end() || has_any(*first, expected)) return std::nullopt;
  const Row& names = first[-1];
  const Rows data(first, rows.end());
  if (names.size() + 1 != numeric.size() || filled_cells(names) < names.size() || !has_no_repeats(names))
    return std::nullopt;
  const auto has_own_name = [&](const Row& row) { return !row[0].empty() && times_in_column(data, 0, row[0]) == 1; };
  if (!std::ranges::all_of(data, has_own_name) || has_word_over_numbers(*first, numeric)) return std::nullopt;
  // A single cell is more often a title.
  const bool is_likely = looks_like_data(*first, numeric) && (names.size() > 1 || (*first)[0] == "1");
  if (!is_likely && !has_any(names, expected)) return std::nullopt;
  return Header{.row = static_cast<size_t>(first - rows.begin() - 1), .lacks_first_name = true};
}

}  // namespace

size_t used_width(const Row& row) {
  size_t width = row.size();
  while (width > 0 && row[width - 1].empty()) --width;
  return width;
}

bool has_word_over_numbers(const Row& row, const std::vector<bool>& numeric) {
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0 || letter > 127; };
  for (size_t i = 0; i < std::min(row.size(), numeric.size()); ++i) {
    const std::string& cell = row[i];
    const bool is_value = is_number(cell) || is_gap_among_numbers(cell);
    if (numeric[i] && !is_value && std::ranges::any_of(cell, is_letter)) return true;
  }
  return false;
}

std::optional<Header> find_header(const std::string& file, const Sample& rows, const std::vector<bool>& numeric,
                                  const Dialect& dialect, const std::vector<std::string>& expected) {
  const bool weighs_signs = !dialect.has_format_1_rules;
  if (const auto header = weighs_signs ? header_above_row_names(rows, numeric, expected) : std::nullopt) return header;
  const size_t first_data =
      std::ranges::find_if(rows, [&](const Row& row) { return looks_like_data(row, numeric); }) - rows.begin();
  std::optional<Header> found;
  for (size_t i = 0; i <= first_data && i < rows.size(); ++i) {
    const Row& row = rows[i];
    const Rows below = Rows(rows).subspan(i + 1);
    if (used_width(row) < numeric.size() || 2 * filled_cells(row) < numeric.size()) continue;
    if (has_any(row, expected) || (weighs_signs && has_most(row, dialect.features))) return Header{i};
    const bool has_words = std::ranges::none_of(row, is_number) &&
                           (row.size() == 1 || std::set(row.begin(), row.end()).size() > 1) &&
                           !(weighs_signs && has_values_of_text(row, below, numeric));
    if (first_data == rows.size()) {  // only text, as in a file of labels, which repeat
      return (has_words && std::ranges::count(rows, row) == 1) || dialect.header ? std::optional(Header{i})
                                                                                 : std::nullopt;
    }
    if (found) continue;
    const NumberedRow numbered(row, below, numeric);
    if (has_words || (dialect.header && (i == first_data || (weighs_signs && numbered.is_header())))) {
      found = Header{i};
    } else if (weighs_signs && (numbered.is_header() || (dialect.guesses_header && numbered.is_doubtful()))) {
      found = Header{.row = i, .is_guess = true};
    } else if (weighs_signs ? numbered.is_doubtful() : counts_from_zero(row)) {
      refuse("{} starts with {}, which may be a header or data; set data.header to true or false", file,
             listed(std::span(row).first(3)));
    }
  }
  return found;
}

}  // namespace lockstep
