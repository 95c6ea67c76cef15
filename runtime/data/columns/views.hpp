// Columns and sets that rearrange others without copying them.
#pragma once

#include <vector>

#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

// A column that is worked out in float64, and rounded last.
class ExactColumn : public Column {
 public:
  using Column::Column;
  void read(int64_t first, int64_t count, void* out) const final;
  void pick(std::span<const int> examples, void* out) const final;
  void read_exact(int64_t first, int64_t count, double* out) const override = 0;
};

// The examples of one part after those of the other.
ColumnPtr concatenate(std::vector<ColumnPtr> parts);

// Columns of one shape, as the features along a new last dimension.
ColumnPtr stack(std::vector<ColumnPtr> features, const std::string& name);

// The examples `rows` of every column.
DataSet select(const DataSet& set, std::vector<int> rows);

// Takes a set whose `length` is a mask [N, T] of valid steps. Gives it lengths, and moves valid steps to the front.
DataSet with_mask_as_lengths(DataSet set);

}  // namespace lockstep
