#include "runtime/train/step/trace.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "kernels/system/files.hpp"

namespace lockstep {

Trace::Trace(const Rank& rank, std::filesystem::path path, SpanLog& log, const std::vector<Program*>& programs)
    : rank_(rank), path_(std::move(path)), log_(log) {
  write();
  for (Program* program : programs) program->capture_with_clocks();
}

void Trace::begin_step(int steps_left) {
  if (!is_recording_ && recorded_steps_ == 0 && (warm_steps_++ == kWarmSteps || steps_left <= kRecordedSteps)) {
    // Hosts' clocks differ, so each rank counts from the moment at which all met.
    rank_.device->finish();
    rank_.world.barrier();
    origin_ = Clock::now();
    log_.set_open(is_recording_ = true);
  }
  is_last_ = steps_left == 1;
  step_start_ = asked_for_batch_ = Clock::now();
}

void Trace::launch(Program& program) {
  if (!is_recording_) return program.launch();
  log_.add("host", "wait for the loader", asked_for_batch_);
  const std::vector<TaskTime> tasks = program.timeline();
  const Clock::time_point end = asked_for_batch_ = Clock::now();
  const double length = std::ranges::max(tasks, {}, &TaskTime::end_ms).end_ms;
  const auto at = [&](double milliseconds) {
    return end - std::chrono::ceil<Clock::duration>(std::chrono::duration<double, std::milli>(length - milliseconds));
  };
  for (const TaskTime& task : tasks) {
    const bool shares_thread = rank_.device->kind() == DeviceKind::cpu && task.lane < Lane::communication;
    log_.add(name_of(shares_thread ? Lane::compute : task.lane), task.name, at(task.start_ms), at(task.end_ms));
  }
}

void Trace::end_step(int step) {
  if (!is_recording_) return;
  log_.add("host", fmt::format("step {}", step + 1), step_start_);
  if (++recorded_steps_ < kRecordedSteps && !is_last_) return;
  log_.set_open(is_recording_ = false);
  write();
}

// In the Trace Event format: a process for each rank, a thread for each track, times in microseconds.
void Trace::write() const {
  const World& world = rank_.world;
  const Watchdog::Phase saving(world.watchdog(), kSaving);
  std::vector<std::string> events;
  const auto add = [&](nlohmann::json event) {
    event["pid"] = world.rank() + 1;  // Perfetto keeps 0 for the idle process
    events.push_back(event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  };
  const auto microseconds = [](Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };
  add({{"ph", "M"},
       {"name", "process_name"},
       {"args", {{"name", fmt::format("rank {} on {}", world.rank(), World::host())}}}});
  std::map<std::string, size_t> threads;
  for (const SpanLog::Span& span : log_.spans()) {
    const auto [thread, is_new] = threads.emplace(span.track, 100 * (world.rank() + 1) + threads.size());
    if (is_new) add({{"ph", "M"}, {"name", "thread_name"}, {"tid", thread->second}, {"args", {{"name", span.track}}}});
    const Clock::time_point start = std::max(span.start, origin_);
    add({{"ph", "X"},
         {"name", span.name},
         {"cat", span.track},
         {"tid", thread->second},
         {"ts", microseconds(start - origin_)},
         {"dur", microseconds(span.end - start)}});
  }
  const std::vector<std::string> all = world.all_gather(fmt::to_string(fmt::join(events, ",\n")));
  world.together([&] {
    if (world.is_root()) write_file(path_, fmt::format("{{\"traceEvents\": [\n{}\n]}}\n", fmt::join(all, ",\n")));
  });
}

}  // namespace lockstep
