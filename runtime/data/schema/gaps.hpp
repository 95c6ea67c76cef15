// Gaps that a set still has once its files are read.
#pragma once

#include <vector>

#include "runtime/data/schema/source.hpp"

namespace lockstep {

// Leaves out the examples whose weight or target is NaN, and counts them in `notes`. Targets at each step may be padded
// with NaN, so those are left alone.
DataSet without_unlabelled(const DataSet& set, Names& notes);

// Those of the `examples` that have a gap which nothing will fill become zeros, and are marked as blank.
DataSet with_blanks(const DataSet& set, const std::vector<int>& examples, Names& notes);

// The training set's mean of each number that the model gets; empty if the run did not keep them.
const std::vector<double>& means_of(const Schema& schema);

// Puts those means in the gaps of a set that `has_gaps`.
DataSet with_gaps_filled(DataSet set, const Schema& schema);

}  // namespace lockstep
