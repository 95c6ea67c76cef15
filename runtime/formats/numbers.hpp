// Numbers in the cells of a table.
#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep {

// NaN unless the whole cell is a number within float32's range, true or false.
double parse_number(std::string_view cell, char decimal = '.');

// The same, and faster, for a cell after which so many more bytes may be read.
constexpr size_t kCellPadding = 16;
double parse_padded_number(std::string_view cell, char decimal);

}  // namespace lockstep
