#include "runtime/compiler/program/ordering.hpp"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

bool touches(const Task& task, const Place& place) {
  const auto overlaps = [&](const Place& other) { return other.overlaps(place); };
  return std::ranges::any_of(task.reads, overlaps) || std::ranges::any_of(task.writes, overlaps) ||
         overlaps(task.scratch);
}

bool disturbs(const Task& writer, const Task& other) {
  return touches(other, writer.scratch) ||
         std::ranges::any_of(writer.writes, [&](const Place& place) { return touches(other, place); });
}

}  // namespace

void order_across_lanes(std::span<Task> tasks) {
  // For each lane, the last of its tasks that is known to have finished.
  using Finished = std::array<int, kLaneCount>;
  Finished nothing{};
  nothing.fill(-1);
  std::vector<Finished> by_lane(kLaneCount, nothing);
  std::vector<Finished> after_task(tasks.size());

  for (int index = 0; index < std::ssize(tasks); ++index) {
    Task& task = tasks[index];
    Finished& finished = by_lane[static_cast<size_t>(task.lane)];
    for (int earlier = index - 1; earlier >= 0; --earlier) {
      const Task& other = tasks[earlier];
      if (earlier <= finished[static_cast<size_t>(other.lane)] || !(disturbs(task, other) || disturbs(other, task)))
        continue;
      task.waits.push_back(earlier);
      std::ranges::transform(finished, after_task[earlier], finished.begin(),
                             [](int a, int b) { return std::max(a, b); });
    }
    finished[static_cast<size_t>(task.lane)] = index;
    after_task[index] = finished;
  }
}

}  // namespace lockstep
