#pragma once

#include <vector>

#include "kernels/batch/cursor.cuh"
#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

// Programs have fixed shapes, but a ragged batch should cost what its longest sequence needs. So a few widths are
// planned, and each step takes the narrowest that holds its global batch: the same on every rank.
class Widths {
 public:
  // Looks at the first of `steps` to see which widths are worth a program.
  Widths(const DataSet& set, const Sharding& sharding, int steps, bool may_cut);

  // Descending. A single 0 if nothing is cut.
  const std::vector<int>& all() const { return widths_; }
  size_t index_for(int step) const;

 private:
  Sharding whole_batch_;
  std::vector<float> lengths_;  // of the longest input of each example
  std::vector<int> widths_{0};
};

}  // namespace lockstep
