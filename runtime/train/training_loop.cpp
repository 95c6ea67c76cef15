#include "runtime/train/training_loop.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/results/curves.hpp"

namespace lockstep {
namespace {

constexpr int kMostSkippedInARow = 10;
constexpr double kPlateauMargin = 1e-4;
constexpr double kSecondsBetweenFlushes = 1;
// A request waits for all steps under way. Of steps this slow, one in the queue is enough to keep the device busy.
constexpr double kSlowStepSeconds = 0.02;

bool has_stopped_early(const RunState& state, const TrainSettings& settings) {
  return settings.early_stop && state.watched.stale >= settings.early_stop->patience;
}

double figure_named(const NamedValues& figures, const std::string& name) {
  const auto find = [&](const std::string& key) {
    return std::ranges::find(figures, key, &NamedValues::value_type::first);
  };
  const auto scaled = find(scaled_twin_of(name));
  const auto found = scaled != figures.end() ? scaled : find(name);
  return found == figures.end() ? NAN : found->second;
}

}  // namespace

bool is_over(const RunState& state, const TrainSettings& settings, int total_steps) {
  return state.steps_done == total_steps || has_stopped_early(state, settings);
}

TrainingLoop::TrainingLoop(Plan& plan, RunFolder* folder, bool is_saved, Checkpointer& checkpointer, EventRelay& events,
                           const RunState& state)
    : plan_(plan),
      step_(plan.step()),
      job_(plan.replica().job),
      folder_(folder),
      is_saved_(is_saved),
      checkpointer_(checkpointer),
      events_(events),
      state_(state),
      steps_per_epoch_(step_.loader().takes_given_batches() ? kEndlessSteps
                                                            : step_.loader().sharding().steps_per_epoch()) {
  state_.is_final = false;
}

void TrainingLoop::begin(const std::vector<std::string>& notices) {
  const Replica& replica = plan_.replica();
  const Watchdog::Phase training(replica.rank.world.watchdog(), kTraining);
  const bool is_given = step_.loader().takes_given_batches();
  const int total = is_given && step_.total_steps() == kEndlessSteps ? 0 : step_.total_steps();
  events_.send(&EventSink::on_start, RunStart{.ranks = replica.rank.world.size(),
                                              .device = replica.device().name(),
                                              .precision = replica.compute_type == DType::bf16 ? "bf16" : "fp32",
                                              .examples = is_given ? 0 : job_.train.examples(),
                                              .batch = step_.loader().sharding().batch,
                                              .steps_done = state_.steps_done,
                                              .total_steps = total,
                                              .epochs = total > 0 ? epoch_of(total - 1) : 0});
  for (const std::string& notice : notices) events_.say(notice);
  step_.outlast_read_errors();
  if (std::exchange(state_.owes_validation, false) && is_due_for_validation()) validate();
}

void TrainingLoop::step() {
  const Requests mine{.stop = events_.wants_stop() ? 1.0F : 0,
                      .checkpoint = checkpointer_.wants_save() ? 1.0F : 0,
                      .short_lead = seconds() > kSlowStepSeconds * steps_seen_ ? 1.0F : 0};
  const auto finished = step_.launch(mine);
  ++state_.steps_done;
  if (finished) observe(*finished);
  if (asked_.short_lead > 0) leave_under_way(1);
  if (is_due_for_validation()) validate();
  if (is_saved_ && !is_over() && (asked_.checkpoint > 0 || is_multiple_of(job_.settings.checkpoint_every)))
    begin_save();
}

const StepResult& TrainingLoop::last_step() {
  leave_under_way(0);
  return last_step_;
}

void TrainingLoop::begin_save() {
  leave_under_way(0);
  mark_metrics();
  checkpointer_.save(state_);
  asked_.checkpoint = 0;
}

void TrainingLoop::save() {
  begin_save();
  checkpointer_.wait();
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
  const int examples = step_.loader().batch_size(finished.step);
  ++steps_seen_;
  asked_ = {asked_.stop + record.requests.stop, asked_.checkpoint + record.requests.checkpoint,
            record.requests.short_lead};
  state_.skipped_in_a_row = record.skipped != 0 ? state_.skipped_in_a_row + 1 : 0;
  if (record.skipped != 0) {
    events_.say(fmt::format("step {} was skipped: its gradient is not finite", number));
  } else {
    state_.epoch_loss += static_cast<double>(record.loss) * examples;
    state_.epoch_examples += examples;
    state_.logged_loss += static_cast<double>(record.loss) * examples;
    state_.logged_examples += examples;
  }
  last_step_ = {number,    epoch_of(finished.step), examples,           record.loss,
                record.lr, record.gradient_norm,    record.skipped != 0};
  if (folder_ != nullptr) log(last_step_);
  if (number % job_.settings.log_every == 0) state_.logged_loss = state_.logged_examples = 0;
  events_.send(&EventSink::on_step, last_step_);
  if (state_.skipped_in_a_row >= std::min(kMostSkippedInARow, step_.total_steps())) give_up(finished.step);
}

void TrainingLoop::log(const StepResult& result) {
  MetricsLog& metrics = folder_->metrics();
  const double now = seconds();
  lap_examples_ += result.examples;
  if (result.step % job_.settings.log_every == 0 || result.step == step_.total_steps()) {
    // A run of format 1 goes on as it began, with the loss of single steps.
    const bool has_mean = state_.logged_examples > 0 && job_.schema.format > 1;
    const double loss = has_mean ? state_.logged_loss / state_.logged_examples : result.loss;
    metrics.add(result.step, result.epoch,
                {{"loss", loss}, {"lr", result.lr}, {"gradient_norm", result.gradient_norm}});
    metrics.add_speed(result.step,
                      static_cast<double>(std::exchange(lap_examples_, 0)) / (now - std::exchange(lap_start_, now)));
  }
  if (now - flushed_at_ < kSecondsBetweenFlushes) return;
  flushed_at_ = now;
  metrics.flush();
}

void TrainingLoop::give_up(int step) {
  const int in_a_row = std::exchange(state_.skipped_in_a_row, 0);
  std::string where;
  // Finding the layer takes the step again, but a given batch is gone. Such a trainer can go on with better batches.
  if (!step_.loader().takes_given_batches()) {
    has_failed_ = true;
    while (step_.finish_oldest()) {
    }
    checkpointer_.wait();
    const std::string& parameter = step_.find_bad_gradient(step).name;
    where = fmt::format(", first in layer {} ({})", parameter.substr(0, parameter.rfind('.')), parameter);
  }
  throw SharedError(fmt::format("the gradient was not finite in {} steps in a row, from step {} up to step {}{}; lower "
                                "the learning rate or scale the data",
                                in_a_row, step + 2 - in_a_row, step + 1, where),
                    false);
}

void TrainingLoop::end_before(int void_step) {
  while (step_.finish_oldest()) {
  }
  step_.rewind(void_step);
  state_.steps_done = void_step;
  saving_on_error([&] {
    plan_.replica().rank.world.together([&] { std::ranges::for_each(step_.loaders(), &Loader::release_error); });
  });
}

// Collective. If `work` throws on all ranks, the run is saved first, after `undo`.
void TrainingLoop::saving_on_error(const std::function<void()>& work, const std::function<void()>& undo) {
  try {
    work();
  } catch (const SharedError&) {
    has_failed_ = true;
    if (state_.steps_done == 0 || !is_saved_) throw;
    if (undo) undo();
    save();
    events_.say(fmt::format("Saved at step {}; once the data is mended, the same command resumes", state_.steps_done));
    throw;
  }
}

NamedValues TrainingLoop::evaluate(Evaluator& evaluator, const std::string& set, const std::function<void()>& undo) {
  evaluator.loader().hold_errors();
  Metrics metrics;
  saving_on_error([&] { metrics = evaluator.run(); }, undo);
  return metrics.named(set);
}

double TrainingLoop::epoch_loss() const {
  return state_.epoch_examples > 0 ? state_.epoch_loss / state_.epoch_examples : NAN;
}

void TrainingLoop::validate() {
  leave_under_way(0);
  NamedValues figures;
  if (Evaluator* valid = plan_.valid()) {
    state_.owes_validation = true;
    figures = evaluate(*valid, "valid");
    state_.owes_validation = false;
  }
  report(ends_epoch() ? Evaluation::Occasion::end_of_epoch : Evaluation::Occasion::within_epoch, figures);
  figures.emplace_back("loss", epoch_loss());
  judge(figures);
}

void TrainingLoop::judge(const NamedValues& figures) {
  const std::string metric = job_.watched_metric();
  const double watched = figure_named(figures, metric) * (is_better_if_higher(metric) ? -1 : 1);
  const bool is_whole_epoch = is_multiple_of(steps_per_epoch_);
  const bool is_regular = is_whole_epoch || is_multiple_of(job_.settings.valid_every);
  if (is_whole_epoch) state_.epoch_loss = state_.epoch_examples = 0;
  // The training loss of a part of an epoch cannot be compared with that of a whole one.
  if (metric == "loss" ? is_whole_epoch : is_regular) {
    if (state_.watched.offer(watched, 0)) checkpointer_.keep_best();
    if (has_stopped_early(state_, job_.settings)) {
      events_.say(fmt::format("Stopping early: {} has not improved for {} {}(s)", metric, state_.watched.stale,
                              job_.settings.valid_every > 0 && metric != "loss" ? "validation" : "epoch"));
    }
  } else if (is_over() && watched < state_.watched.best) {
    // A run that ends in between may be extended, and must then decide as if it had not paused.
    checkpointer_.keep_best();
  }

  if (!is_regular || job_.schedule.kind != ScheduleKind::plateau) return;
  state_.plateau.offer(figure_named(figures, job_.valid ? "valid_loss" : "loss"), kPlateauMargin);
  if (state_.plateau.stale <= job_.schedule.patience) return;
  state_.plateau.stale = 0;
  UpdateState update = step_.update_state();
  update.plateau_factor *= job_.schedule.factor;
  step_.set_update_state(update);
}

void TrainingLoop::report(Evaluation::Occasion occasion, const NamedValues& figures) {
  const int epoch = epoch_of(state_.steps_done - 1);
  if (folder_ != nullptr && !figures.empty()) {
    folder_->metrics().add(state_.steps_done, epoch, figures);
    folder_->metrics().flush();
  }
  events_.send(&EventSink::on_evaluation, Evaluation{occasion, state_.steps_done, epoch, epoch_loss(), figures});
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
  report(has_best ? Evaluation::Occasion::test_of_best_weights : Evaluation::Occasion::test_of_last_weights, figures);
}

void TrainingLoop::finish() {
  leave_under_way(0);
  mark_metrics();  // before the test's line, which an extended run writes anew
  if (plan_.test() != nullptr) score_test_set();
  if (!is_saved_) return;
  const double took = seconds();
  state_.is_final = true;
  checkpointer_.save(state_);
  checkpointer_.wait();
  events_.say(fmt::format("Trained in {:.1f} s; {}", took, checkpointer_.summary()));
}

}  // namespace lockstep
