#include "runtime/compiler/program/ordering.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

namespace lockstep {
namespace {

// A task of each lane, or -1.
struct LaneTasks : std::array<int, kLaneCount> {
  LaneTasks() : array{} { fill(-1); }

  int& of(Lane lane) { return (*this)[static_cast<size_t>(lane)]; }
  void advance_to(const LaneTasks& other) {
    std::ranges::transform(*this, other, begin(), [](int a, int b) { return std::max(a, b); });
  }
};

// For each byte, the last task that wrote it and the last of each lane that has read it since. Whoever waits for those
// has waited for all that touched it before.
class History {
 public:
  // Both note the access, and advance `conflicts` to the tasks that it must follow.
  void read(const Place& place, int task, Lane lane, LaneTasks& conflicts) {
    for (auto [run, end] = runs_of(place); run != end; ++run) {
      conflicts.advance_to(run->second.written);
      run->second.touched.of(lane) = task;
    }
  }

  void write(const Place& place, int task, Lane lane, LaneTasks& conflicts) {
    const auto [first, end] = runs_of(place);
    if (first == end) return;
    for (auto run = first; run != end; ++run) conflicts.advance_to(run->second.touched);
    regions_[place.region.get()].erase(std::next(first), end);
    first->second = {};
    first->second.written.of(lane) = first->second.touched.of(lane) = task;
  }

 private:
  struct Accesses {
    LaneTasks written, touched;
  };
  using Runs = std::map<size_t, Accesses>;  // of bytes with one history, by their first

  std::pair<Runs::iterator, Runs::iterator> runs_of(const Place& place) {
    if (!place.region) return {};
    Runs& runs = regions_[place.region.get()];
    runs.try_emplace(0);
    const auto split_at = [&](size_t offset) {
      return runs.try_emplace(offset, std::prev(runs.upper_bound(offset))->second).first;
    };
    return {split_at(place.offset), split_at(place.offset + place.bytes)};
  }

  std::map<const Region*, Runs> regions_;
};

}  // namespace

void order_across_lanes(std::span<Task> tasks) {
  History history;
  // The last tasks that are known to have finished.
  std::vector<LaneTasks> by_lane(kLaneCount), after_task(tasks.size());

  for (int index = 0; index < std::ssize(tasks); ++index) {
    Task& task = tasks[index];
    LaneTasks conflicts;
    for (const Place& place : task.reads) history.read(place, index, task.lane, conflicts);
    for (const Place& place : task.writes) history.write(place, index, task.lane, conflicts);
    history.write(task.scratch, index, task.lane, conflicts);
    conflicts.of(task.lane) = -1;

    // The latest first, since it may have waited for the others.
    std::ranges::sort(conflicts, std::greater{});
    LaneTasks& finished = by_lane[static_cast<size_t>(task.lane)];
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
