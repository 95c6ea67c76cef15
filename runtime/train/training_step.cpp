#include "runtime/train/training_step.hpp"

#include <algorithm>
#include <cmath>

#include "comm/buckets.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {
namespace {

constexpr int64_t kTotalsFloats = kPack;
static_assert(sizeof(StepTotals) <= kTotalsFloats * sizeof(float));

int count_steps(const TrainSettings& settings, const Sharding& sharding) {
  if ((settings.epochs > 0) == (settings.steps > 0)) refuse("give either train.epochs or train.steps");
  const int64_t steps = settings.steps > 0 ? settings.steps : int64_t{settings.epochs} * sharding.steps_per_epoch();
  if (steps > kMostElements) refuse("{} steps are past the limit of {}; lower train.epochs", steps, kMostElements);
  return static_cast<int>(steps);
}

Place floats_in(const std::shared_ptr<Region>& region, size_t begin, size_t end) {
  return {region, begin * sizeof(float), (end - begin) * sizeof(float)};
}

}  // namespace

TrainingStep::TrainingStep(Replica& replica, bool resident)
    : replica_(replica),
      loader_(replica.device(), replica.job.train, replica.sharding_for(replica.job.train, true), resident),
      total_steps_(count_steps(replica.job.settings, loader_.sharding())),
      widths_(loader_.set(), loader_.sharding(), total_steps_, replica.job.model.takes_any_width) {
  for (const int width : widths_.all())
    by_width_.push_back({loader_.sharding().micro_batches > 1 ? plan(width, false) : nullptr, plan(width, true)});
  // A GPU needs enough queued to ride out the host's hiccups.
  step_ends_.resize(replica.device().kind() == DeviceKind::cuda ? 8 : 2);
  for (auto& event : step_ends_) event = replica.device().make_event(false);
}

std::unique_ptr<Program> TrainingStep::plan(int width, bool is_final) {
  Pass pass(replica_, loader_, true, width);
  Graph& graph = pass.graph();
  const size_t floats = replica_.parameters.floats();
  if (floats == 0) refuse("the model has nothing to train; add a layer with weights, such as dense");
  gradients_->bytes = accumulated_->bytes = (floats + kTotalsFloats) * sizeof(float);

  const Value totals = graph.temporary({DType::f32, {sizeof(StepTotals) / sizeof(float)}});
  const Value terms = pass.score(totals, graph.opaque(requests_));
  graph.on(graph.producer(totals)->lane, [&] { deposit(totals, floats * sizeof(float), is_final); });
  Gradients::derive(terms, [&](Value parameter, Value gradient) {
    deposit(gradient, graph.tensor(parameter).place.offset, is_final);
  });
  if (is_final) {
    reduce_and_update(graph, pass.cursor());
  } else {
    pass.advance_cursor();
  }
  if (summary_.empty()) summary_ = pass.trace().summary;
  rules_ = pass.rules();
  return std::make_unique<Program>(graph, replica_.device(), replica_.arena);
}

// Puts a micro-batch's `part` of a sum at `offset` bytes into the flat buffers.
void TrainingStep::deposit(Value part, size_t offset, bool is_final) {
  Graph& graph = part.graph();
  if (loader_.sharding().micro_batches > 1) {
    const Value so_far = graph.persistent(part.spec(), accumulated_, offset);
    assign(is_final ? graph.persistent(part.spec(), gradients_, offset) : so_far, so_far + part);
    if (is_final) assign(so_far, full(graph, part.spec(), 0));
  } else if (graph.tensor(part).is_persistent()) {
    assign(graph.persistent(part.spec(), gradients_, offset), part);
  } else {
    graph.tensor(part).place = {gradients_, offset, part.spec().bytes()};  // its kernel writes straight there
  }
}

void TrainingStep::reduce_and_update(Graph& graph, Value cursor) {
  const Job& job = replica_.job;
  const Parameters& parameters = replica_.parameters;
  const size_t floats = parameters.floats();
  std::vector<size_t> starts;
  std::ranges::transform(parameters.all(), std::back_inserter(starts), &Parameter::offset);
  const auto bucket_floats = static_cast<size_t>(job.settings.bucket_mb * (1 << 20) / sizeof(float));

  // These nodes come last in the list, but each waits only for the kernels that write its bucket.
  const auto squares = make_region(0);
  graph.on(Lane::communication, [&] {
    for (const Bucket& bucket : plan_buckets(starts, floats, bucket_floats)) {
      if (Communicator* link = replica_.rank.communicator.get()) {
        const size_t end = bucket.end + (bucket.end == floats ? kTotalsFloats : 0);
        graph.add(std::make_shared<AllReduceOperation>(*link, end - bucket.begin), {},
                  {graph.opaque(floats_in(gradients_, bucket.begin, end))});
      }
      const SumSquares sum{{DType::f32, static_cast<int>((bucket.end - bucket.begin) / kPack), kPack, kPack}};
      const Place parts{squares, squares->bytes, sum.items() * sizeof(float)};
      squares->bytes += parts.bytes;
      graph.add(portable(sum), {graph.opaque(floats_in(gradients_, bucket.begin, bucket.end))}, {graph.opaque(parts)});
    }
  });

  const Value state = graph.opaque(state_);
  const DecideUpdate decide{job.optimizer,
                            job.schedule,
                            job.loss.normalize,
                            total_steps_,
                            static_cast<int>(squares->bytes / sizeof(float)),
                            job.settings.clip_norm};
  graph.add(portable(decide),
            {graph.opaque(floats_in(gradients_, floats, floats + kTotalsFloats)), graph.opaque(squares)},
            {state, cursor, graph.opaque(records_)});

  std::vector updated{graph.opaque(parameters.weights())};
  while (std::ssize(moments_) < job.optimizer.moments()) moments_.push_back(make_region(parameters.weights()->bytes));
  for (const auto& moment : moments_) updated.push_back(graph.opaque(moment));
  const bool has_copy = replica_.compute_type == DType::bf16;
  if (has_copy) updated.push_back(graph.opaque(parameters.bf16_weights()));
  graph.add(portable(UpdateWeights{job.optimizer, static_cast<int>(floats), has_copy ? 1 : 0}),
            {state, graph.opaque(gradients_)}, updated);
}

std::vector<Program*> TrainingStep::programs() {
  std::vector<Program*> all;
  for (const Programs& programs : by_width_) {
    if (programs.accumulating) all.push_back(programs.accumulating.get());
    all.push_back(programs.final.get());
  }
  return all;
}

std::optional<FinishedStep> TrainingStep::launch(const Requests& requests) {
  const auto oldest = under_way_.size() == step_ends_.size() ? finish_oldest() : std::nullopt;
  const int step = loader_.cursor().step;
  write_as(requests_->memory.get() + step % kStepRecords * sizeof(Requests), requests);
  const Programs& programs = by_width_[widths_.index_for(step)];
  for (int left = loader_.sharding().micro_batches; left > 0; --left) {
    loader_.feed([&] { (left > 1 ? programs.accumulating : programs.final)->launch(); });
  }
  replica_.device().stream(Lane::compute).record(*step_ends_[step % step_ends_.size()]);
  under_way_.push_back(step);
  replica_.rank.world.watchdog().note_progress();
  return oldest;
}

std::optional<FinishedStep> TrainingStep::finish_oldest() {
  if (under_way_.empty()) return std::nullopt;
  const int step = under_way_.front();
  under_way_.pop_front();
  replica_.rank.wait(*step_ends_[step % step_ends_.size()]);
  return FinishedStep{step, read_as<StepRecord>(records_->memory.get() + step % kStepRecords * sizeof(StepRecord))};
}

UpdateState TrainingStep::update_state() {
  UpdateState state;
  replica_.device().copy_now(&state, state_->data(replica_.device()), sizeof(state));
  return state;
}

void TrainingStep::set_update_state(const UpdateState& state) {
  replica_.device().copy_now(state_->data(replica_.device()), &state, sizeof(state));
}

const Parameter& TrainingStep::find_bad_gradient(int step) {
  loader_.seek(step);
  launch();
  finish_oldest();
  const std::vector<float> flat = replica_.download(*gradients_);
  // Finite gradients can overflow the norm together; then the largest is to blame.
  return *std::ranges::max_element(replica_.parameters.all(), {}, [&](const Parameter& parameter) {
    float squares = 0;
    for (const float gradient : parameter.unpack(flat)) squares += gradient * gradient;
    return std::isnan(squares) ? INFINITY : squares;
  });
}

}  // namespace lockstep
