#include "runtime/scaling/benchmark.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

constexpr double kRoundMilliseconds = 150;

// The slowest rank's reading, so that all ranks derive the same number of steps from it. `work` returns its examples.
StepSpeed timed(const World& world, int steps, const std::function<double()>& work) {
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  const double examples = work();
  std::vector<double> by_rank(world.size());
  by_rank[world.rank()] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  world.sum(by_rank);
  const double seconds = std::ranges::max(by_rank);
  return {1e3 * seconds / steps, examples / seconds, 1e3 * by_rank[world.rank()] / steps};
}

StepSpeed median_round(const std::function<StepSpeed()>& round) {
  std::array<StepSpeed, 5> rounds{};
  std::ranges::generate(rounds, round);
  std::ranges::sort(rounds, {}, &StepSpeed::step_ms);
  StepSpeed median = rounds[rounds.size() / 2];
  std::ranges::sort(rounds, {}, &StepSpeed::own_step_ms);
  median.own_step_ms = rounds[rounds.size() / 2].own_step_ms;
  return median;
}

StepSpeed time_round(Plan& plan, int steps) {
  const World& world = plan.replica().rank.world;
  TrainingStep& step = plan.step();
  double examples = 0;
  double skipped = 0;
  const auto count = [&](const std::optional<FinishedStep>& finished) {
    if (!finished) return false;
    examples += step.loader().sharding().batch_size(finished->step);
    skipped += finished->record.skipped;
    return true;
  };
  const StepSpeed speed = timed(world, steps, [&] {
    for (int i = 0; i < steps; ++i) count(step.launch());
    while (count(step.finish_oldest())) {
    }
    return examples;
  });
  world.sum({&skipped, 1});
  if (skipped > 0)
    throw SharedError("a gradient was not finite, and a skipped step is too fast to count; lower the learning rate",
                      false);
  return speed;
}

}  // namespace

void leave_out_scoring(Job& job) {
  job.valid = job.test = {};
  job.settings.valid_every = 0;
  job.settings.early_stop.reset();
}

StepSpeed time_steps(Plan& plan) {
  const Watchdog::Phase training(plan.replica().rank.world.watchdog(), kTraining);
  time_round(plan, plan.replica().job.settings.trace_file.empty() ? 3 : Trace::kWarmSteps + Trace::kRecordedSteps);
  const int steps = std::max(3, static_cast<int>(kRoundMilliseconds / time_round(plan, 3).step_ms));
  return median_round([&] { return time_round(plan, steps); });
}

StepSpeed time_predictions(const World& world, Predictor& predictor) {
  const int batches = predictor.sharding().steps_per_epoch();
  const auto time_passes = [&](int passes) {
    return timed(world, passes * batches, [&] {
      predictor.run_heads([](const auto& /*rows*/) {}, passes);
      return 1.0 * passes * predictor.sharding().examples;
    });
  };
  time_passes(1);
  const int passes = std::max(1, static_cast<int>(kRoundMilliseconds / (time_passes(1).step_ms * batches)));
  return median_round([&] { return time_passes(passes); });
}

}  // namespace lockstep
