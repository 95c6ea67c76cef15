#pragma once

#include <filesystem>
#include <vector>

#include "comm/rank.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/compiler/program/span_log.hpp"

namespace lockstep {

// Records a few real steps on all ranks, as a file that Perfetto opens. Results stay the same.
class Trace {
 public:
  static constexpr int kWarmSteps = 3, kRecordedSteps = 5;

  // Collective, for captured programs. Refuses a path that cannot be written.
  Trace(const Rank& rank, std::filesystem::path path, SpanLog& log, const std::vector<Program*>& programs);

  // Collective: these two go around each step. `steps_left` counts this one.
  void begin_step(int steps_left);
  void end_step(int step);
  // Takes the place of Program::launch. While recording, it waits for the program's end.
  void launch(Program& program);

 private:
  using Clock = SpanLog::Clock;

  void write() const;

  const Rank& rank_;
  std::filesystem::path path_;
  SpanLog& log_;
  int warm_steps_ = 0, recorded_steps_ = 0;
  bool is_recording_ = false, is_last_ = false;
  Clock::time_point origin_, step_start_, asked_for_batch_;
};

}  // namespace lockstep
