#include "runtime/compiler/graph/history.hpp"

#include <algorithm>

namespace lockstep {

ByteRange ByteRange::of(Buffer value) {
  const Storage& storage = value.graph().storage(value);
  return storage.is_persistent() ? of(storage.place) : ByteRange{&storage};
}

void LaneIndices::advance_to(const LaneIndices& other) {
  std::ranges::transform(*this, other, begin(), [](int a, int b) { return std::max(a, b); });
}

void History::read(const ByteRange& bytes, int index, Lane lane, LaneIndices& conflicts) {
  for (auto [run, end] = runs_of(bytes); run != end; ++run) {
    conflicts.advance_to(run->second.written);
    run->second.touched.of(lane) = index;
  }
}

void History::write(const ByteRange& bytes, int index, Lane lane, LaneIndices& conflicts) {
  const auto [first, end] = runs_of(bytes);
  if (first == end) return;
  for (auto run = first; run != end; ++run) conflicts.advance_to(run->second.touched);
  by_memory_[bytes.memory].erase(std::next(first), end);
  first->second = {};
  first->second.written.of(lane) = first->second.touched.of(lane) = index;
}

std::pair<History::Runs::iterator, History::Runs::iterator> History::runs_of(const ByteRange& bytes) {
  Runs& runs = by_memory_[bytes.memory];
  runs.try_emplace(0);
  const auto split_at = [&](size_t offset) {
    return runs.try_emplace(offset, std::prev(runs.upper_bound(offset))->second).first;
  };
  return {split_at(bytes.begin), split_at(bytes.end)};
}

}  // namespace lockstep
