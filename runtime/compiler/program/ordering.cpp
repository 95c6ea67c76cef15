#include "runtime/compiler/program/ordering.hpp"

#include <algorithm>
#include <functional>

#include "runtime/compiler/graph/history.hpp"

namespace lockstep {

void order_across_lanes(std::span<Task> tasks) {
  History history;
  // The last tasks that are known to have finished.
  std::vector<LaneIndices> by_lane(kLaneCount), after_task(tasks.size());

  for (int index = 0; index < std::ssize(tasks); ++index) {
    Task& task = tasks[index];
    LaneIndices conflicts;
    for (const Place& place : task.reads) history.read(ByteRange::of(place), index, task.lane, conflicts);
    for (const Place& place : task.writes) history.write(ByteRange::of(place), index, task.lane, conflicts);
    history.write(ByteRange::of(task.scratch), index, task.lane, conflicts);
    conflicts.of(task.lane) = -1;

    // The latest first, since it may have waited for the others.
    std::ranges::sort(conflicts, std::greater{});
    LaneIndices& finished = by_lane[static_cast<size_t>(task.lane)];
    for (const int earlier : conflicts) {
      if (earlier < 0 || earlier <= finished.of(tasks[earlier].lane)) continue;
      task.waits.push_back(earlier);
      finished.advance_to(after_task[earlier]);
    }
    finished.of(task.lane) = index;
    after_task[index] = finished;
  }
}

}  // namespace lockstep
