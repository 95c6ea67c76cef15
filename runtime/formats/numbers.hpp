// Numbers in the cells of a table.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace lockstep {

// NaN unless the whole cell is a number within float32's range, true or false.
double parse_number(std::string_view cell, char decimal = '.');

// The same, and faster, for the `chosen` of `cells`, after each of which so many more bytes may be read.
// Returns whether none is NaN.
constexpr size_t kCellPadding = 16;
bool parse_padded_numbers(std::span<const std::string_view> cells, std::span<const size_t> chosen, char decimal,
                          double* out);

}  // namespace lockstep
