#include "runtime/compiler/program/program.hpp"

#include <algorithm>
#include <array>

#include "kernels/core/marked_range.hpp"
#include "runtime/compiler/passes/passes.hpp"
#include "runtime/compiler/program/ordering.hpp"
#include "runtime/compiler/program/temporaries.hpp"

namespace lockstep {

const char* name_of(Lane lane) {
  constexpr std::array kNames{"compute", "branch", "side 0", "side 1", "side 2", "communication", "transfer"};
  return kNames.at(static_cast<size_t>(lane));
}

Program::Program(KernelGraph& graph, Device& device, const std::shared_ptr<Region>& arena) : device_(device) {
  run_passes(graph);
  for (const Node& node : graph.nodes()) {
    const std::string name = node.routine->name();
    tasks_.push_back({name, node.routine->prepare(device), node.lane, node.routine->needs_rehearsal(),
                      node.layer.empty() ? name : name + " in layer " + node.layer});
  }
  place_temporaries(graph, arena);
  order_across_lanes(tasks_);
  awaited_.resize(tasks_.size());
  for (const Task& task : tasks_) {
    for (const int earlier : task.waits) awaited_[earlier] = true;
  }
}

void Program::place_temporaries(const KernelGraph& graph, const std::shared_ptr<Region>& arena) {
  const std::vector<Place> places = lay_out_temporaries(graph, tasks_, device_.kind(), arena);
  const auto place_of = [&](Buffer value) {
    return graph.storage(value).is_persistent() ? graph.storage(value).place : places[value.id()];
  };
  for (size_t index = 0; index < tasks_.size(); ++index) {
    Task& task = tasks_[index];
    std::ranges::transform(graph.nodes()[index].inputs, std::back_inserter(task.reads), place_of);
    std::ranges::transform(graph.nodes()[index].outputs, std::back_inserter(task.writes), place_of);
    if (task.kernel.scratch_bytes > 0) task.scratch = places[graph.buffer_count() + index];
  }
}

void Program::load() {
  const auto address = [&](const Place& place) {
    return place.region ? place.region->data(device_) + place.offset : nullptr;
  };
  calls_.clear();
  for (const Task& task : tasks_) {
    Call& call = calls_.emplace_back();
    std::ranges::transform(task.writes, std::ranges::transform(task.reads, call.buffers.at, address).out, address);
    call.scratch = address(task.scratch);
    task.kernel.load();
  }
  finished_ = make_events(tasks_.size(), false);
  lane_edges_ = make_events(kLaneCount, false);
}

void Program::capture(int most_runs) {
  for (size_t index = 0; index < tasks_.size(); ++index) {
    if (tasks_[index].needs_rehearsal) device_.stream(Lane::compute).launch(tasks_[index].kernel, calls_[index]);
  }
  device_.finish();
  long_replay_ = replay_ = device_.capture([this] { enqueue(nullptr); });
  most_runs_ = most_runs;
  if (most_runs == 1) return;
  long_replay_ = device_.capture([this] {
    for (int run = 0; run < most_runs_; ++run) enqueue(nullptr);
  });
}

void Program::launch(int runs) const {
  if (runs == most_runs_) return long_replay_();
  for (int run = 0; run < runs; ++run) replay_();
}

void Program::enqueue(const Events* clocks) {
  Stream& compute = device_.stream(Lane::compute);
  Event& start = *lane_edges_[static_cast<size_t>(Lane::compute)];
  if (clocks != nullptr) compute.record(*clocks->back());
  compute.record(start);
  std::set<Lane> forked;
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const Task& task = tasks_[index];
    Stream& stream = device_.stream(task.lane);
    if (&stream != &compute && forked.insert(task.lane).second) stream.wait(start);
    for (const int earlier : task.waits) {
      if (&device_.stream(tasks_[earlier].lane) != &stream) stream.wait(*finished_[earlier]);
    }
    if (clocks != nullptr) stream.record(*(*clocks)[2 * index]);
    const MarkedRange range(task.label.c_str());
    stream.launch(task.kernel, calls_[index]);
    if (clocks != nullptr) stream.record(*(*clocks)[2 * index + 1]);
    if (awaited_[index]) stream.record(*finished_[index]);
  }
  for (const Lane lane : forked) {
    Event& end = *lane_edges_[static_cast<size_t>(lane)];
    device_.stream(lane).record(end);
    compute.wait(end);
  }
}

void Program::capture_with_clocks() {
  if (clocked_replay_) return;
  clocks_ = make_events(2 * tasks_.size() + 1, true);
  clocked_replay_ = device_.capture([this] { enqueue(&clocks_); });
}

std::vector<TaskTime> Program::timeline() {
  capture_with_clocks();
  clocked_replay_();
  device_.finish();
  std::vector<TaskTime> times(tasks_.size());
  for (size_t index = 0; index < tasks_.size(); ++index) {
    times[index] = {tasks_[index].label, tasks_[index].lane, clocks_[2 * index]->milliseconds_since(*clocks_.back()),
                    clocks_[2 * index + 1]->milliseconds_since(*clocks_.back())};
  }
  return times;
}

std::vector<TaskTime> Program::profile() {
  constexpr int kRepeats = 10;
  std::vector<TaskTime> times(tasks_.size());
  double elapsed = 0;
  for (size_t index = 0; index < tasks_.size(); ++index) {
    const double start = elapsed;
    elapsed += device_.milliseconds_for(tasks_[index].kernel, calls_[index], kRepeats);
    times[index] = {tasks_[index].label, tasks_[index].lane, start, elapsed};
  }
  return times;
}

Program::Events Program::make_events(size_t count, bool timed) {
  Events events(count);
  for (auto& event : events) event = device_.make_event(timed);
  return events;
}

size_t device_bytes(const std::vector<Program*>& programs) {
  std::set<const Region*> regions;
  for (const Program* program : programs) {
    for (const Task& task : program->tasks()) {
      for (const Place& place : task.reads) regions.insert(place.region.get());
      for (const Place& place : task.writes) regions.insert(place.region.get());
    }
  }
  size_t bytes = 0;
  for (const Region* region : regions) bytes += region->kind == MemoryKind::device ? region->bytes : 0;
  return bytes;
}

}  // namespace lockstep
