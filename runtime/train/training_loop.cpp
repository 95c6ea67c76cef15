#include "runtime/train/training_loop.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/process/stop_signals.hpp"

namespace lockstep {
namespace {

constexpr int kMostSkippedInARow = 10;
constexpr double kPlateauMargin = 1e-4;
// A request waits for all steps under way. Of steps this slow, one in the queue is enough to keep the device busy.
constexpr double kSlowStepSeconds = 0.02;

// Among targets of several units, the largest unit must not decide alone.
double figure_named(const NamedValues& figures, const std::string& name) {
  const auto find = [&](const std::string& key) {
    return std::ranges::find(figures, key, &NamedValues::value_type::first);
  };
  const auto scaled = name == "valid_loss" ? find("valid_scaled_loss") : figures.end();
  const auto found = scaled != figures.end() ? scaled : find(name);
  return found == figures.end() ? NAN : found->second;
}

}  // namespace

TrainingLoop::TrainingLoop(Plan& plan, RunFolder* folder, Checkpointer& checkpointer, const RunState& state)
    : plan_(plan),
      step_(plan.step()),
      job_(plan.replica().job),
      folder_(folder),
      checkpointer_(checkpointer),
      state_(state),
      steps_per_epoch_(step_.loader().sharding().steps_per_epoch()),
      epochs_(epoch_of(step_.total_steps() - 1)),
      progress_(step_.total_steps(), epochs_) {
  state_.is_final = false;
}

bool TrainingLoop::run() {
  const Replica& replica = plan_.replica();
  const Watchdog::Phase training(replica.rank.world.watchdog(), kTraining);
  say(fmt::format("Training on {} x {} in {}: {} examples, {} steps of {}", replica.rank.world.size(),
                  replica.device().name(), replica.compute_type == DType::bf16 ? "bf16" : "fp32", job_.train.examples(),
                  step_.total_steps(), step_.loader().sharding().batch));
  if (state_.steps_done > 0) say(fmt::format("Resuming from the checkpoint of step {}", state_.steps_done));
  const int every = job_.settings.checkpoint_every;
  step_.outlast_read_errors();
  if (std::exchange(state_.owes_validation, false) && ends_epoch()) end_epoch();
  while (!is_over()) {
    take_step();
    if (ends_epoch()) end_epoch();
    const bool is_due = asked_.stop > 0 || asked_.checkpoint > 0 || (every > 0 && state_.steps_done % every == 0);
    if (!is_due || is_over()) continue;
    leave_under_way(0);
    mark_metrics();
    checkpointer_.save(state_);
    asked_.checkpoint = 0;
    if (asked_.stop == 0) continue;
    checkpointer_.wait();
    say(fmt::format("Stopped on request and saved at step {}; the same command resumes", state_.steps_done));
    return false;
  }
  finish();
  return true;
}

void TrainingLoop::say(const std::string& line) const {
  if (folder_ != nullptr) progress_.say(line);
}

void TrainingLoop::take_step() {
  const Requests mine{.stop = StopSignals::have_come() ? 1.0F : 0,
                      .checkpoint = checkpointer_.wants_save() ? 1.0F : 0,
                      .short_lead = progress_.seconds() > kSlowStepSeconds * steps_seen_ ? 1.0F : 0};
  if (const auto finished = step_.launch(mine)) observe(*finished);
  ++state_.steps_done;
  if (asked_.short_lead > 0) leave_under_way(1);
}

void TrainingLoop::leave_under_way(size_t most) {
  while (step_.under_way() > most) {
    if (const auto finished = step_.finish_oldest()) observe(*finished);
  }
}

void TrainingLoop::observe(const FinishedStep& finished) {
  const StepRecord& record = finished.record;
  if (record.requests.void_the_step()) end_before(finished.step);
  const int number = finished.step + 1;
  const int examples = step_.loader().sharding().batch_size(finished.step);
  ++steps_seen_;
  asked_ = {asked_.stop + record.requests.stop, asked_.checkpoint + record.requests.checkpoint,
            record.requests.short_lead};
  state_.skipped_in_a_row = record.skipped != 0 ? state_.skipped_in_a_row + 1 : 0;
  if (record.skipped != 0) {
    say(fmt::format("step {} was skipped: its gradient is not finite", number));
  } else {
    state_.epoch_loss += static_cast<double>(record.loss) * examples;
    state_.epoch_examples += examples;
  }
  if (folder_ != nullptr) {
    if (number % job_.settings.log_every == 0 || number == step_.total_steps()) {
      folder_->metrics().add(number, epoch_of(finished.step),
                             {{"loss", record.loss}, {"lr", record.lr}, {"gradient_norm", record.gradient_norm}});
      folder_->metrics().add_speed(number, progress_.lap_rate());
    }
    if (progress_.step_done(number, epoch_of(finished.step), record.loss, examples)) folder_->metrics().flush();
  }
  if (state_.skipped_in_a_row >= std::min(kMostSkippedInARow, step_.total_steps())) give_up(finished.step);
}

void TrainingLoop::give_up(int step) {
  while (step_.finish_oldest()) {
  }
  checkpointer_.wait();
  const std::string& parameter = step_.find_bad_gradient(step).name;
  throw SharedError(fmt::format("the gradient was not finite in {} steps in a row, from step {} up to step {}, first "
                                "in layer {} ({}); lower the learning rate or scale the data",
                                state_.skipped_in_a_row, step + 2 - state_.skipped_in_a_row, step + 1,
                                parameter.substr(0, parameter.rfind('.')), parameter),
                    false);
}

void TrainingLoop::end_before(int void_step) {
  while (step_.finish_oldest()) {
  }
  step_.rewind(void_step);
  state_.steps_done = void_step;
  saving_on_error([&] { plan_.replica().rank.world.together([&] { step_.loader().release_error(); }); });
}

// Collective. If `work` throws on all ranks, the run is saved first, after `undo`.
void TrainingLoop::saving_on_error(const std::function<void()>& work, const std::function<void()>& undo) {
  try {
    work();
  } catch (const SharedError&) {
    if (state_.steps_done == 0) throw;
    if (undo) undo();
    mark_metrics();
    checkpointer_.save(state_);
    checkpointer_.wait();
    say(fmt::format("Saved at step {}; once the data is mended, the same command resumes", state_.steps_done));
    throw;
  }
}

NamedValues TrainingLoop::evaluate(Evaluator& evaluator, const std::string& set, const std::function<void()>& undo) {
  evaluator.loader().hold_errors();
  Metrics metrics;
  saving_on_error([&] { metrics = evaluator.run(); }, undo);
  return metrics.named(set);
}

void TrainingLoop::end_epoch() {
  leave_under_way(0);
  const double loss = state_.epoch_examples > 0 ? state_.epoch_loss / state_.epoch_examples : NAN;
  std::string line = fmt::format("epoch {}/{}  loss {:.4g}", epoch_of(state_.steps_done - 1), epochs_, loss);
  NamedValues figures;
  if (Evaluator* valid = plan_.valid()) {
    state_.owes_validation = true;
    figures = evaluate(*valid, "valid");
    state_.owes_validation = false;
    line += report(figures);
  }
  say(line + "  " + progress_.rate());
  figures.emplace_back("loss", loss);
  judge_epoch(figures);
}

void TrainingLoop::judge_epoch(const NamedValues& figures) {
  const std::string metric = job_.watched_metric();
  const double watched =
      figure_named(figures, metric) * (metric.ends_with("accuracy") || metric.ends_with("auc") ? -1 : 1);
  // A run that ends within an epoch may be extended, and must then decide as if it had not paused.
  if (state_.steps_done % steps_per_epoch_ != 0) {
    if (watched < state_.watched.best) checkpointer_.keep_best();
    return;
  }
  state_.epoch_loss = state_.epoch_examples = 0;
  if (state_.watched.offer(watched, 0)) checkpointer_.keep_best();
  if (state_.has_stopped_early(job_.settings))
    say(fmt::format("Stopping early: {} has not improved for {} epoch(s)", metric, state_.watched.stale));

  if (job_.schedule.kind != ScheduleKind::plateau) return;
  state_.plateau.offer(figure_named(figures, job_.valid ? "valid_loss" : "loss"), kPlateauMargin);
  if (state_.plateau.stale <= job_.schedule.patience) return;
  state_.plateau.stale = 0;
  UpdateState update = step_.update_state();
  update.plateau_factor *= job_.schedule.factor;
  step_.set_update_state(update);
}

// Logs the figures and returns them as text.
std::string TrainingLoop::report(const NamedValues& figures) {
  if (folder_ != nullptr) {
    folder_->metrics().add(state_.steps_done, epoch_of(state_.steps_done - 1), figures);
    folder_->metrics().flush();
  }
  std::string text;
  for (const auto& [key, value] : figures) text += fmt::format("  {} {:.4g}", key, value);
  return text;
}

void TrainingLoop::mark_metrics() {
  if (folder_ != nullptr) state_.metrics_bytes = folder_->metrics().flush();
}

// The checkpoint that follows, also after an error, must hold the last weights.
void TrainingLoop::score_test_set() {
  Replica& replica = plan_.replica();
  const HostWeights last = job_.keeps_best() ? replica.weights.download() : HostWeights{};
  const bool has_best = job_.keeps_best() && checkpointer_.adopt_best();
  const auto restore = [&] {
    if (has_best) replica.weights.adopt(last);
  };
  const NamedValues figures = evaluate(*plan_.test(), "test", restore);
  restore();
  say((has_best ? "best epoch" : "final") + report(figures));
}

void TrainingLoop::finish() {
  mark_metrics();  // before the test's line, which an extended run writes anew
  if (plan_.test() != nullptr) score_test_set();
  const double seconds = progress_.seconds();
  state_.is_final = true;
  checkpointer_.save(state_);
  checkpointer_.wait();
  say(fmt::format("Trained in {:.1f} s; {}", seconds, checkpointer_.summary()));
}

}  // namespace lockstep
