#include "runtime/compiler/graph/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "kernels/math/base.cuh"

namespace lockstep {
namespace {

// Ranges of bytes, joined where they meet.
class Ranges {
 public:
  void add(size_t begin, size_t end) {
    auto range = begin_by_end_.lower_bound(begin);
    if (range != begin_by_end_.end() && range->second <= begin && end <= range->first) return;
    for (; range != begin_by_end_.end() && range->second <= end; range = begin_by_end_.erase(range)) {
      begin = std::min(begin, range->second);
      end = std::max(end, range->first);
    }
    begin_by_end_.emplace_hint(range, end, begin);
  }

  // The lowest offset from `offset` on at which `bytes` meet none of them.
  size_t first_gap(size_t offset, size_t bytes) const {
    for (auto range = begin_by_end_.upper_bound(offset); range != begin_by_end_.end() && range->second < offset + bytes;
         ++range)
      offset = range->first;
    return offset;
  }

 private:
  std::map<size_t, size_t> begin_by_end_;
};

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
