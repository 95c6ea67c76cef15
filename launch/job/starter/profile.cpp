#include "launch/job/starter/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "runtime/data/labels/labels.hpp"

namespace lockstep {
namespace {

constexpr double kLargestExactDouble = 0x1p53;

// Those of a wide table must not fill the memory, and fractions are no ids and seldom classes.
constexpr size_t kMostFractions = 128;

}  // namespace

void Profile::add_number(long double number) {
  ++rows;
  const auto value = static_cast<double>(number);
  if (!std::isfinite(value)) return;
  ++numbers;
  rises = rises && value > greatest;
  least = std::min(least, value);
  greatest = std::max(greatest, value);
  sum += value;
  absolute_sum += std::abs(value);
  are_whole = are_whole && value == std::floor(value);
  if (has_uncounted) return;
  ++number_counts[number];
  ++counted_numbers;
  has_uncounted = number_counts.size() > (are_whole ? kMostClasses : kMostFractions);
}

void Profile::add_cell(std::string_view cell, double number) {
  if (std::abs(number) >= kLargestExactDouble && cell.find_first_not_of("-0123456789") == std::string_view::npos)
    return add_number(std::strtold(std::string(cell).c_str(), nullptr));
  if (!std::isnan(number)) return add_number(number);
  ++rows;
  if (is_gap(cell)) return;
  if (!std::isnan(parse_date(cell))) {
    ++dates;
    return;
  }
  ++words;
  if (word_counts.size() <= kMostClasses) ++word_counts[std::string(cell)];
}

Profile::Kind Profile::kind() const {
  constexpr int64_t kRarity = 20, kFewNumbers = 10;
  constexpr size_t kMostMarks = 3;
  if (numbers + dates == 0) return words == 0 ? Kind::empty : Kind::text;
  const bool are_marks =
      std::ranges::all_of(word_counts, [](const auto& entry) { return is_gap_among_numbers(entry.first); });
  const bool has_many = std::ssize(number_counts) + dates > kFewNumbers;
  if (!are_marks && !(has_many && (word_counts.size() <= kMostMarks || kRarity * words <= filled()))) return Kind::text;
  return dates > numbers ? Kind::dates : Kind::numbers;
}

int64_t Profile::values() const {
  if (has_uncounted || word_counts.size() > kMostClasses) return filled();
  return std::ssize(number_counts) + dates + (kind() == Kind::text ? std::ssize(word_counts) : 0);
}

Names Profile::spelled_numbers() const {
  Names names;
  for (const auto& [number, count] : number_counts)
    names.push_back(number == std::floor(number) ? fmt::format("{:.0f}", number + 0)
                                                 : fmt::to_string(static_cast<double>(number)));
  return names;
}

Profiles profiles_of(TableReader& table) {
  const TableLayout& layout = table.layout();
  Profiles profiles;
  for (const std::string& name : layout.names) profiles.emplace_back(name, layout.has_header ? name : "");
  std::vector<size_t> columns(table.width());
  std::iota(columns.begin(), columns.end(), 0);
  std::vector<double> numbers(table.width());
  while (table.next()) {
    table.numbers(columns, numbers.data());
    for (const size_t i : columns) profiles[i].add_cell(table.text(i), numbers[i]);
  }
  return profiles;
}

Profile profile_of(const Array& array, std::string name, std::string_view own_name) {
  constexpr int64_t kChunk = 1 << 14;
  Profile profile(std::move(name), own_name);
  const int64_t rows = array.header.shape[0];
  if (array.header.encoding.is_text()) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::string text = array.text(row);
      profile.add_cell(text, parse_number(text));
    }
    return profile;
  }
  std::vector<double> numbers;
  for (int64_t first = 0; first < rows; first += kChunk) {
    numbers.resize(std::min(kChunk, rows - first));
    array.read(first, std::span(numbers));
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      if (std::abs(numbers[i]) >= kLargestExactDouble && !profile.has_uncounted && array.header.encoding.is_integer()) {
        profile.add_cell(array.text(first + i), numbers[i]);
      } else {
        profile.add_number(numbers[i]);
      }
    }
  }
  return profile;
}

}  // namespace lockstep
