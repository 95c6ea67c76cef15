#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "runtime/train/events.hpp"

namespace lockstep {

// Shows how far training has come on standard output: a bar on a terminal, else a plain line now and then.
class Progress : public EventSink {
 public:
  // Of all ranks, one `is_shown`.
  explicit Progress(bool is_shown);

  void on_start(const RunStart& start) override;
  void on_step(const StepResult& result) override;
  void on_evaluation(const Evaluation& evaluation) override;
  // A line that stays.
  void on_notice(const std::string& text) override;

 private:
  using Clock = std::chrono::steady_clock;

  std::string step_text(int step) const;
  std::string rate() const;
  double seconds() const;

  bool is_shown_, on_terminal_;
  RunStart run_;
  Clock::time_point start_ = Clock::now(), drawn_ = start_;
  int steps_ = 0;
  int64_t examples_ = 0;
};

}  // namespace lockstep
