#pragma once

#include <chrono>

#include "runtime/train/checkpoints/checkpointer.hpp"
#include "runtime/train/event_relay.hpp"

namespace lockstep {

// The length of a run whose job sets none.
constexpr int kEndlessSteps = 2'000'000'000;

// Whether a run has come to its last step, or has stopped early.
bool is_over(const RunState& state, const TrainSettings& settings, int total_steps);

// Takes a started plan on from `state` a step at a time, with the validations and checkpoints that fall due. Every
// rank takes the same decisions from the same records. All calls are collective.
class TrainingLoop {
 public:
  // Only the root has the `folder`, if the run `is_saved` at all.
  TrainingLoop(Plan& plan, RunFolder* folder, bool is_saved, Checkpointer& checkpointer, EventRelay& events,
               const RunState& state);

  // Reports the start, and makes up for a validation that the run before could not end.
  void begin(const std::vector<std::string>& notices);
  // Returns before the device has taken the step.
  void step();
  // Waits for all steps.
  const StepResult& last_step();
  // Returns once the checkpoint is on the disk.
  void save();
  // Scores the test set, and saves the final weights.
  void finish();

  int steps_done() const { return state_.steps_done; }
  bool is_over() const { return lockstep::is_over(state_, job_.settings, step_.total_steps()); }
  bool is_asked_to_stop() const { return asked_.stop > 0; }
  void forget_stop() { asked_.stop = 0; }
  // Whether an error has left steps half taken, so that only a checkpoint can be trusted.
  bool has_failed() const { return has_failed_; }

 private:
  using Clock = std::chrono::steady_clock;

  int epoch_of(int step) const { return step / steps_per_epoch_ + 1; }
  bool is_multiple_of(int every) const { return every > 0 && state_.steps_done % every == 0; }
  bool ends_epoch() const { return is_multiple_of(steps_per_epoch_) || is_over(); }
  bool is_due_for_validation() const { return ends_epoch() || is_multiple_of(job_.settings.valid_every); }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  void leave_under_way(size_t most);
  void observe(const FinishedStep& finished);
  void log(const StepResult& result);
  [[noreturn]] void give_up(int step);
  void end_before(int void_step);
  void saving_on_error(const std::function<void()>& work, const std::function<void()>& undo = {});
  NamedValues evaluate(Evaluator& evaluator, const std::string& set, const std::function<void()>& undo = {});
  void validate();
  void judge(const NamedValues& figures);
  void report(Evaluation::Occasion occasion, const NamedValues& figures);
  double epoch_loss() const;
  void mark_metrics();
  void begin_save();
  void score_test_set();

  Plan& plan_;
  TrainingStep& step_;
  const Job& job_;
  RunFolder* folder_;
  bool is_saved_;
  Checkpointer& checkpointer_;
  EventRelay& events_;
  RunState state_;
  int steps_per_epoch_;
  Clock::time_point start_ = Clock::now();
  double lap_start_ = 0, flushed_at_ = 0;  // seconds
  int64_t lap_examples_ = 0;
  int steps_seen_ = 0;
  StepResult last_step_;
  Requests asked_{.short_lead = 1};  // by any rank, in the steps seen since the last checkpoint
  bool has_failed_ = false;
};

}  // namespace lockstep
