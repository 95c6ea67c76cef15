#pragma once

#include "runtime/train/checkpoints/checkpointer.hpp"
#include "runtime/train/progress.hpp"

namespace lockstep {

// Takes a started plan from `state` to the end of the run. Every rank takes the same decisions from the same
// records; only the root, which has the folder, reports.
class TrainingLoop {
 public:
  TrainingLoop(Plan& plan, RunFolder* folder, Checkpointer& checkpointer, const RunState& state);

  // Collective. Returns false if it was asked to stop before the end, once the checkpoint is on the disk.
  bool run();

 private:
  int epoch_of(int step) const { return step / steps_per_epoch_ + 1; }
  bool is_over() const { return state_.steps_done == step_.total_steps() || state_.has_stopped_early(job_.settings); }
  bool ends_epoch() const { return state_.steps_done % steps_per_epoch_ == 0 || is_over(); }
  void say(const std::string& line) const;

  void take_step();
  void leave_under_way(size_t most);
  void observe(const FinishedStep& finished);
  [[noreturn]] void give_up(int step);
  void end_before(int void_step);
  void saving_on_error(const std::function<void()>& work, const std::function<void()>& undo = {});
  NamedValues evaluate(Evaluator& evaluator, const std::string& set, const std::function<void()>& undo = {});
  void end_epoch();
  void judge_epoch(const NamedValues& figures);
  std::string report(const NamedValues& figures);
  void mark_metrics();
  void score_test_set();
  void finish();

  Plan& plan_;
  TrainingStep& step_;
  const Job& job_;
  RunFolder* folder_;
  Checkpointer& checkpointer_;
  RunState state_;
  int steps_per_epoch_, epochs_;
  Progress progress_;
  int steps_seen_ = 0;
  Requests asked_{.short_lead = 1};  // by any rank, in the steps seen since the last checkpoint
};

}  // namespace lockstep
