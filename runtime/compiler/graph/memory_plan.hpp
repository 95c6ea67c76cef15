#pragma once

#include <cstddef>
#include <span>

namespace lockstep {

constexpr size_t kPlanAlignment = 256;

// Memory that is needed from task `first` through task `last`.
struct Lifetime {
  size_t bytes = 0;
  int first = -1, last = -1;
  size_t offset = 0;
  bool is_fixed = false;  // whether the offset is given
};

// Gives each lifetime an offset, so that those which overlap in time do not overlap in memory.
// Returns the size of the whole.
size_t plan_memory(std::span<Lifetime> lifetimes);

}  // namespace lockstep
