#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace lockstep {

// Shows how far training has come on standard output: a bar on a terminal, else a plain line now and then.
class Progress {
 public:
  Progress(int total_steps, int epochs);

  // Returns whether it drew, which it does a few times a second at most.
  bool step_done(int step, int epoch, float loss, int examples);
  // A line that stays.
  void say(const std::string& line) const;
  std::string rate() const;
  // Examples per second since the last call.
  double lap_rate();
  double seconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  int total_steps_, epochs_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now(), drawn_ = start_;
  int steps_ = 0;
  int64_t examples_ = 0, lap_examples_ = 0;
  double lap_seconds_ = 0;
};

}  // namespace lockstep
