#include "runtime/compiler/graph/memory_plan.hpp"

#include <algorithm>
#include <vector>

#include "kernels/math/base.cuh"
#include "runtime/compiler/graph/ranges.hpp"

namespace lockstep {
namespace {

// Which bytes are taken when: a segment tree over time, so that a lifetime meets a few sets of joined ranges in place
// of every other lifetime.
class Occupancy {
 public:
  // No lifetime starts after `last`.
  explicit Occupancy(int last) : last_(last), periods_(2 * last + 1) {}

  void take(const Lifetime& lifetime) {
    const size_t end = round_up(lifetime.offset + lifetime.bytes, kPlanAlignment);
    visit(lifetime, 0, 0, last_, [&](Period& period, bool is_covered) {
      period.at_times.add(lifetime.offset, end);
      if (is_covered) period.throughout.add(lifetime.offset, end);
    });
  }

  size_t lowest_gap(const Lifetime& lifetime) {
    std::vector<const Ranges*> taken;
    visit(lifetime, 0, 0, last_, [&](Period& period, bool is_covered) {
      taken.push_back(is_covered ? &period.at_times : &period.throughout);
    });
    for (size_t offset = 0;;) {
      const size_t tried = offset;
      for (const Ranges* ranges : taken) offset = ranges->first_gap(offset, lifetime.bytes);
      if (offset == tried) return offset;
    }
  }

 private:
  // Neither has the lifetimes that cover a longer period around this one.
  struct Period {
    Ranges throughout, at_times;
  };

  // The longest periods that `lifetime` covers, and those above them.
  template <class Visit>
  void visit(const Lifetime& lifetime, int period, int first, int last, const Visit& use) {
    if (lifetime.last < first || last < lifetime.first) return;
    const bool is_covered = lifetime.first <= first && last <= lifetime.last;
    use(periods_[period], is_covered);
    if (is_covered) return;
    const int middle = (first + last) / 2;
    visit(lifetime, period + 1, first, middle, use);
    visit(lifetime, period + 2 * (middle - first + 1), middle + 1, last, use);
  }

  int last_;
  std::vector<Period> periods_;
};

}  // namespace

// Largest first, each into the lowest gap that fits.
size_t plan_memory(std::span<Lifetime> lifetimes) {
  std::vector<Lifetime*> waiting;
  int last_start = 0;
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.bytes > 0) waiting.push_back(&lifetime);
    last_start = std::max(last_start, lifetime.first);
  }
  std::ranges::stable_sort(waiting, std::greater{},
                           [](const Lifetime* one) { return std::pair(one->is_fixed, one->bytes); });

  Occupancy occupancy(last_start);
  size_t total = 0;
  for (Lifetime* next : waiting) {
    if (!next->is_fixed) next->offset = occupancy.lowest_gap(*next);
    occupancy.take(*next);
    total = std::max(total, next->offset + next->bytes);
  }
  return total;
}

}  // namespace lockstep
