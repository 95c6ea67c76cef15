#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/program/task.hpp"

namespace lockstep {

struct TaskTime {
  std::string name;
  Lane lane;
  double start_ms, end_ms;
};

const char* name_of(Lane lane);

// A graph, planned once and replayed: fused, laid out in memory, spread over streams and captured.
class Program {
 public:
  // Plans without allocating. Temporaries go into `arena`, which grows to fit and which programs may share.
  Program(KernelGraph& graph, Device& device, const std::shared_ptr<Region>& arena);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const std::vector<Task>& tasks() const { return tasks_; }

  // Allocates memory and loads kernels. Does not communicate.
  void load();
  // Collective if the program holds collectives. Leaves parameters and all other state as they are.
  void capture(int most_runs = 1);
  // Enqueues so many runs on the compute lane. As many as capture() was told take a single launch.
  void launch(int runs = 1) const;

  // Captures a second time, with a clock reading around each task.
  void capture_with_clocks();
  // Runs that once, and waits.
  std::vector<TaskTime> timeline();
  // Each task's time when run alone, repeatedly. This scrambles the state that the program updates.
  std::vector<TaskTime> profile();

 private:
  using Events = std::vector<std::unique_ptr<Event>>;

  void place_temporaries(const KernelGraph& graph, const std::shared_ptr<Region>& arena);
  void enqueue(const Events* clocks);
  Events make_events(size_t count, bool timed);

  Device& device_;
  std::vector<Task> tasks_;
  std::vector<Call> calls_;
  std::vector<bool> awaited_;
  Events finished_, lane_edges_, clocks_;
  int most_runs_ = 1;
  std::function<void()> replay_, long_replay_, clocked_replay_;
};

// Of all the device memory that any of them touches.
size_t device_bytes(const std::vector<Program*>& programs);

}  // namespace lockstep
