// Which examples a rank takes, and where it keeps them.
#pragma once

#include <initializer_list>

#include "comm/rank.hpp"
#include "kernels/batch/cursor.cuh"
#include "runtime/job/job.hpp"

namespace lockstep {

// Evaluation keeps the order of the examples.
Sharding sharding_for(const Rank& rank, const Job& job, const DataSet& set, bool training);

// Whether these sets should stay on the device instead of being streamed.
bool has_room_for(const Rank& rank, const Job& job, std::initializer_list<DataSet> sets);

}  // namespace lockstep
