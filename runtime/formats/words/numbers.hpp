// Numbers in the cells of a table.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace lockstep {

// NaN unless the whole cell is a number within float32's range, true or false.
double parse_number(std::string_view cell, char decimal = '.');

// With either decimal mark.
bool is_number(std::string_view cell);

// Whether the cell is empty, or spells a gap as R, pandas, spreadsheets and databases do: NA, NaN, NULL, ? and so on.
bool is_gap(std::string_view cell);
// The same, or what could be a value among words: None, inf, or dashes or dots alone.
bool is_gap_among_numbers(std::string_view cell);

// The seconds since 1970 of a date such as 2024-03-01 or 2024/03/01 12:30:05, in UTC. NaN for anything else.
double parse_date(std::string_view cell);

// As parse_number, and faster, for the `chosen` of `cells`, after each of which so many more bytes may be read.
// Returns whether none is NaN.
constexpr size_t kCellPadding = 16;
bool parse_padded_numbers(std::span<const std::string_view> cells, std::span<const size_t> chosen, char decimal,
                          double* out);

}  // namespace lockstep
