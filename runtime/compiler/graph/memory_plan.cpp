#include "runtime/compiler/graph/memory_plan.hpp"

#include <algorithm>
#include <vector>

#include "kernels/math/base.cuh"

namespace lockstep {

// Largest first, each into the lowest gap that fits.
size_t plan_memory(std::span<Lifetime> lifetimes) {
  std::vector<Lifetime*> waiting;
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.bytes > 0) waiting.push_back(&lifetime);
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const Lifetime* one) { return std::pair(one->is_fixed, one->bytes); });

  std::vector<const Lifetime*> placed;  // by offset
  size_t total = 0;
  for (Lifetime* next : waiting) {
    if (!next->is_fixed) next->offset = 0;
    for (const Lifetime* other : placed) {
      if (next->is_fixed) break;
      if (other->last < next->first || next->last < other->first) continue;
      if (next->offset + next->bytes <= other->offset) break;
      next->offset = std::max(next->offset, round_up(other->offset + other->bytes, kPlanAlignment));
    }
    placed.insert(std::ranges::upper_bound(placed, next->offset, {}, &Lifetime::offset), next);
    total = std::max(total, next->offset + next->bytes);
  }
  return total;
}

}  // namespace lockstep
