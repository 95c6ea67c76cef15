#pragma once

#include <algorithm>
#include <cstddef>
#include <map>

namespace lockstep {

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

}  // namespace lockstep
