#include "runtime/train/step/training_step.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/core/marked_range.hpp"
#include "runtime/compiler/graph/gradients.hpp"
#include "runtime/replica/fine_tuning.hpp"
#include "runtime/replica/share_of_data.hpp"

namespace lockstep {
namespace {

constexpr double kShortStepSeconds = 1e-3;
constexpr int kShortStepsPerLaunch = 8;

int count_steps(const TrainSettings& settings, const Sharding& sharding) {
  if ((settings.epochs > 0) == (settings.steps > 0)) refuse("give either train.epochs or train.steps");
  const int64_t steps = settings.steps > 0 ? settings.steps : int64_t{settings.epochs} * sharding.steps_per_epoch();
  if (steps > kMostSteps) refuse("{} steps are past the limit of {}; lower train.epochs", steps, kMostSteps);
  return static_cast<int>(steps);
}

}  // namespace

TrainingStep::TrainingStep(Replica& replica, bool resident)
    : replica_(replica),
      loader_(replica.device(), replica.job.train, sharding_for(replica.rank, replica.job, replica.job.train, true),
              resident, replica.job.augmentation),
      total_steps_(count_steps(replica.job.settings, loader_.sharding())),
      exchange_(replica, total_steps_),
      widths_(loader_.set(), loader_.sharding(), total_steps_,
              may_cut_padding(replica.job, loader_.set()) && !loader_.takes_given_batches()),
      counts_(Pass::region_for_counts(replica.job)) {
  for (const int width : widths_.all())
    by_width_.push_back({loader_.sharding().micro_batches > 1 ? plan(width, false) : nullptr, plan(width, true)});
  if (replica.job.heads.size() > 1 && loader_.sharding().micro_batches > 1)
    counter_ = std::make_unique<TermCounter>(replica, loader_, counts_);
  const bool is_gpu = replica.device().kind() == DeviceKind::cuda;
  if (is_gpu && loader_.is_resident() && programs().size() == 1 && replica.job.settings.trace_file.empty() &&
      exchange_.estimated_costs().backward_end < kShortStepSeconds)
    steps_per_launch_ = kShortStepsPerLaunch;
  // A GPU needs enough queued to ride out the host's hiccups.
  step_ends_.resize(is_gpu ? std::max(8, 4 * steps_per_launch_) : 2);
  for (auto& event : step_ends_) event = replica.device().make_event(false);
}

std::unique_ptr<Program> TrainingStep::plan(int width, bool is_final) {
  Pass pass(replica_, loader_, Pass::Purpose::training, width);
  KernelGraph& graph = pass.kernels();
  check_fine_tuning(replica_.job, replica_.parameters);
  const MicroBatch which = loader_.sharding().micro_batches == 1 ? MicroBatch::only
                           : is_final                            ? MicroBatch::last
                                                                 : MicroBatch::earlier;
  StepSums& sums = exchange_.sums();

  if (pass.heads().size() > 1 && which == MicroBatch::only) pass.count(counts_);
  const Pass::StepScore score = pass.score_step(graph.opaque(requests_), counts_);
  graph.on(graph.producer(score.totals)->lane, [&] { sums.add_totals(score.totals, which); });
  std::vector<TouchedRows> tables;
  Gradients::derive(score.terms, [&](Buffer weights, Buffer gradient) {
    const Parameter& parameter = replica_.parameters.owner_of(weights);
    const auto rows = which == MicroBatch::only ? exchange_.as_rows(parameter, gradient) : std::nullopt;
    if (rows) return tables.push_back(*rows);
    sums.add_gradient(parameter, gradient, which);
  });
  if (is_final) {
    exchange_.append(graph, pass.cursor(), tables);
  } else {
    pass.advance_cursor();
  }
  if (summary_.empty()) summary_ = pass.trace().summary;
  rules_ = pass.rules();
  return std::make_unique<Program>(graph, replica_.device(), replica_.arena);
}

void TrainingStep::capture() {
  for (Program* program : programs()) program->capture(steps_per_launch_);
}

void TrainingStep::start_trace(const std::filesystem::path& path) {
  trace_.emplace(replica_.rank, path, loader_.log(), programs());
}

std::vector<Program*> TrainingStep::programs() {
  std::vector<Program*> all;
  for (const Programs& programs : by_width_) {
    if (programs.accumulating) all.push_back(programs.accumulating.get());
    all.push_back(programs.final.get());
  }
  if (counter_) all.push_back(&counter_->program());
  return all;
}

std::vector<Loader*> TrainingStep::loaders() {
  return counter_ ? std::vector{&loader_, &counter_->loader()} : std::vector{&loader_};
}

void TrainingStep::outlast_read_errors() {
  if (loader_.is_resident()) return;
  std::ranges::for_each(loaders(), &Loader::hold_errors);
  for (const auto& [name, store] : loader_.carried().stores)
    (carried_copies_[name] = {(step_ends_.size() + 1) * store->bytes}).data(replica_.device());
}

std::byte* TrainingStep::carried_before(int step, const std::string& name) {
  return carried_copies_.at(name).memory.get() +
         step % (step_ends_.size() + 1) * loader_.carried().stores.at(name)->bytes;
}

void TrainingStep::rewind(int step) {
  for (const auto& [name, store] : loader_.carried().stores)
    replica_.device().copy_now(store->memory.get(), carried_before(step, name), store->bytes);
}

void TrainingStep::ask(int step, const Requests& requests) {
  write_as(requests_->memory.get() + step % kStepRecords * sizeof(Requests), requests);
}

std::optional<FinishedStep> TrainingStep::launch(const Requests& requests) {
  const MarkedRange range("step");
  const auto oldest = under_way_.size() == step_ends_.size() ? finish_oldest() : std::nullopt;
  const int step = loader_.cursor().step;
  ask(step, requests);
  under_way_.push_back({step, nullptr});
  ++held_;
  if (steps_per_launch_ == 1) {
    enqueue(step);
  } else {
    loader_.feed([] {});
  }
  if (held_ == steps_per_launch_) end_launch();
  replica_.rank.world.watchdog().note_progress();
  return oldest;
}

void TrainingStep::enqueue(int step) {
  const Programs& programs = by_width_[widths_.index_for(step)];
  if (trace_) trace_->begin_step(total_steps_ - step);
  for (const auto& entry : carried_copies_) {
    const Region& store = *loader_.carried().stores.at(entry.first);
    replica_.device().stream(Lane::compute).copy(carried_before(step, entry.first), store.memory.get(), store.bytes);
  }
  if (counter_) counter_->count(step);
  for (int left = loader_.sharding().micro_batches; left > 0; --left) {
    Program& program = left > 1 ? *programs.accumulating : *programs.final;
    loader_.feed([&] {
      if (left == 1 && std::ranges::any_of(loaders(), &Loader::has_held_error)) {
        replica_.device().finish();  // earlier micro-batches read the same requests
        ask(step, {.stop = INFINITY});
      }
      trace_ ? trace_->launch(program) : program.launch();
    });
  }
  if (trace_) trace_->end_step(step);
}

void TrainingStep::enqueue_held_steps() {
  if (held_ > 0) end_launch();
}

void TrainingStep::end_launch() {
  if (steps_per_launch_ > 1) final_program().launch(held_);
  Event& end = *step_ends_[under_way_.back().step % step_ends_.size()];
  replica_.device().stream(Lane::compute).record(end);
  for (; held_ > 0; --held_) under_way_[under_way_.size() - held_].end = &end;
}

std::optional<FinishedStep> TrainingStep::finish_oldest() {
  if (under_way_.empty()) return std::nullopt;
  // Whoever waits before the queue is full is emptying it.
  if (held_ > 0 && under_way_.size() < step_ends_.size()) end_launch();
  const auto [step, end] = under_way_.front();
  under_way_.pop_front();
  replica_.rank.wait(*end);
  return FinishedStep{
      step, read_as<StepRecord>(exchange_.records()->memory.get() + step % kStepRecords * sizeof(StepRecord))};
}

UpdateState TrainingStep::update_state() {
  UpdateState state;
  replica_.device().copy_now(&state, exchange_.state()->data(replica_.device()), sizeof(state));
  return state;
}

void TrainingStep::set_update_state(const UpdateState& state) {
  replica_.device().copy_now(exchange_.state()->data(replica_.device()), &state, sizeof(state));
}

const Parameter& TrainingStep::find_bad_gradient(int step) {
  loader_.seek(step);
  launch();
  finish_oldest();
  const Watchdog::Phase scoring(replica_.rank.world.watchdog(), kScoring);
  const std::vector<float> flat = download_floats(replica_.device(), *exchange_.sums().region());
  const std::vector<const Parameter*>& parameters = replica_.parameters.trainable();
  // Finite gradients can overflow the norm together; then the largest is to blame.
  std::vector<double> sizes;
  for (const Parameter* parameter : parameters) {
    float squares = 0;
    for (const float gradient : parameter->unpack(flat)) squares += gradient * gradient;
    sizes.push_back(std::isnan(squares) ? INFINITY : squares);
  }
  replica_.rank.world.sum(sizes);  // with a sharded optimizer, each rank has seen other sums
  return *parameters[std::ranges::max_element(sizes) - sizes.begin()];
}

}  // namespace lockstep
