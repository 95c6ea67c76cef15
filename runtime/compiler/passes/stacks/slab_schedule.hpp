#pragma once

#include <vector>

#include "kernels/joined/bodies.cuh"

namespace lockstep {

// One use of a slab of the weight `weight`, which is any number that tells weights apart.
struct SlabUse {
  int weight;
  Slab slab;

  bool operator==(const SlabUse&) const = default;
};

// Fetches in it name their weight by that number.
struct SlabSchedule {
  std::vector<SlabFetch> at_start;
  std::vector<SlabTurn> turns;  // one for each use
};

// Keeps slabs in at least two places of `bytes` each, and fetches each as soon as the least recently used is free.
// Those that forward used last are so still there if backward cuts the weight alike.
SlabSchedule schedule_slabs(const std::vector<SlabUse>& uses, int places, int bytes);

}  // namespace lockstep
