// A table's numbers in memory. Rows are kept in blocks: a float64 origin for each column, then each value's distance
// from it in float32. So a column of times or positions far from 0 keeps the digits in which its values differ.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/data/columns/column.hpp"

namespace lockstep {

constexpr size_t kBlockRows = 256;

constexpr size_t block_bytes(size_t width) { return width * (sizeof(double) + kBlockRows * sizeof(float)); }

// Writes a block for each kBlockRows of `rows`, and one for any that are left. Returns where they end.
std::byte* write_blocks(std::span<const double> rows, size_t width, std::byte* out);

// The columns from `start` on, as many as an example of `format` has, of `blocks` that are `width` wide.
ColumnPtr column_of_blocks(Column::Format format, std::shared_ptr<const std::byte> blocks, size_t width, size_t start);

}  // namespace lockstep
