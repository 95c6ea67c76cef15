#include "runtime/inference/evaluator.hpp"

#include <algorithm>

#include "runtime/data/schema/weights.hpp"
#include "runtime/formats/bytes/watched_file.hpp"
#include "runtime/preparation/preparation.hpp"
#include "runtime/replica/share_of_data.hpp"

namespace lockstep {

Evaluator::Evaluator(Replica& replica, const DataSet& set, bool resident, const std::shared_ptr<Region>& arena)
    : replica_(replica),
      loader_(replica.device(), set, sharding_for(replica.rank, replica.job, set, false), resident),
      widths_(set, loader_.sharding(), loader_.sharding().steps_per_epoch(), may_cut_padding(replica.job, set)) {
  for (const Head& head : replica.job.all_heads()) heads_.emplace_back(replica, head);
  for (const int width : widths_.all()) {
    Pass pass(replica, loader_, Pass::Purpose::inference, width);
    for (size_t i = 0; i < heads_.size(); ++i) heads_[i].add_to(pass.heads()[i], pass.kernels(), loader_);
    pass.advance_cursor();
    rules_ = pass.rules();
    by_width_.push_back(std::make_unique<Program>(pass.kernels(), replica.device(), arena ? arena : replica.arena));
  }
  for (auto& event : batch_ends_) event = replica.device().make_event(false);
}

Evaluator::Evaluator(Replica& replica, const DataSet& set)
    : Evaluator(replica, set, has_room_for(replica.rank, replica.job, {set})) {}

std::unique_ptr<Evaluator> Evaluator::started(Replica& replica, const DataSet& set, bool new_replica,
                                              bool must_be_resident) {
  const World& world = replica.rank.world;
  std::unique_ptr<Evaluator> evaluator;
  world.together([&] {
    evaluator =
        std::make_unique<Evaluator>(replica, set, must_be_resident || has_room_for(replica.rank, replica.job, {set}));
    if (new_replica) {
      evaluator->rules().check(world);
      check_weighs_something(set);
    }
    evaluator->loader().load();
  });
  new_replica ? replica.start_inference(evaluator->programs()) : replica.start(evaluator->programs());
  return evaluator;
}

Metrics Evaluator::run_once(Replica& replica, const DataSet& set) {
  const World& world = replica.rank.world;
  std::unique_ptr<Evaluator> evaluator;
  world.together([&] {
    evaluator = std::make_unique<Evaluator>(replica, standardized(replica.job.schema, set),
                                            has_room_for(replica.rank, replica.job, {set}), make_region(0));
    evaluator->rules().check(world);
    check_weighs_something(set);
    evaluator->loader().load();
  });
  replica.start(evaluator->programs());
  evaluator->loader().hold_errors();
  return evaluator->run(true);
}

std::vector<Program*> Evaluator::programs() const {
  std::vector<Program*> all(by_width_.size());
  std::ranges::transform(by_width_, all.begin(), &std::unique_ptr<Program>::get);
  return all;
}

Metrics metrics_of_job(const Job& job, std::vector<Metrics> heads) {
  const std::vector<Head> all = job.all_heads();
  const bool has_names = !job.heads.empty();
  Metrics metrics = has_names ? Metrics{} : heads[0];
  double loss = 0, scaled = 0, mean = 0;
  for (size_t i = 0; i < heads.size(); ++i) {
    loss += all[i].loss.scale * heads[i].loss;
    mean += all[i].loss.scale * heads[i].mean_loss.value_or(0);
    scaled += all[i].loss.scale * heads[i].scaled_loss.value_or(heads[i].loss);
  }
  metrics.loss = loss;
  if (std::ranges::any_of(heads, [](const Metrics& head) { return head.scaled_loss.has_value(); }))
    metrics.scaled_loss = scaled;
  if (has_names && std::ranges::all_of(heads, [](const Metrics& head) { return head.mean_loss.has_value(); }))
    metrics.mean_loss = mean;
  if (has_names) metrics.heads = std::move(heads);
  return metrics;
}

Metrics Evaluator::offered() const {
  std::vector<Metrics> heads(heads_.size());
  std::ranges::transform(heads_, heads.begin(), &HeadEvaluator::offered);
  return metrics_of_job(replica_.job, std::move(heads));
}

void Evaluator::launch_all(const std::vector<ScoreCollector*>& collectors, int most_batches) {
  const Watchdog::Phase evaluating(replica_.rank.world.watchdog(), kEvaluating);
  Device& device = replica_.device();
  loader_.seek(0);
  std::ranges::for_each(heads_, &HeadEvaluator::reset);
  // The host stays only a few batches ahead, so that the watchdog sees the device's progress.
  size_t turn = 0;
  const auto await_oldest = [&] {
    const size_t slot = turn++ % batch_ends_.size();
    replica_.rank.wait(*batch_ends_[slot]);
    for (ScoreCollector* collector : collectors) collector->take(slot);
    return slot;
  };
  while (loader_.cursor().step < std::min(most_batches, loader_.sharding().steps_per_epoch())) {
    const size_t slot = await_oldest();
    const size_t width = widths_.index_for(loader_.cursor().step);
    loader_.feed([&] { by_width_[width]->launch(); });
    for (ScoreCollector* collector : collectors) collector->copy_out(slot, width);
    device.stream(Lane::compute).record(*batch_ends_[slot]);
  }
  for (size_t left = batch_ends_.size(); left > 0; --left) await_oldest();
  replica_.rank.world.together([&] { loader_.release_error(); });
}

std::vector<Scores> Evaluator::scores() {
  std::vector<ScoreCollector*> collectors(heads_.size());
  std::ranges::transform(heads_, collectors.begin(), &HeadEvaluator::collector);
  std::erase(collectors, nullptr);
  if (!collectors.empty()) launch_all(collectors);
  std::vector<Scores> all;
  all.reserve(heads_.size());
  for (const HeadEvaluator& head : heads_)
    all.push_back(head.collector() != nullptr ? *head.collector()->finish() : Scores{});
  return all;
}

Metrics Evaluator::run(bool in_full) {
  const Watchdog::Phase scoring(replica_.rank.world.watchdog(), kScoring);
  std::vector<ScoreCollector*> collectors;
  for (const HeadEvaluator& head : heads_) {
    if (head.needs_scores(in_full)) collectors.push_back(head.collector());
  }
  launch_all(collectors);
  std::vector<Metrics> heads;
  heads.reserve(heads_.size());
  for (HeadEvaluator& head : heads_) heads.push_back(head.finish(in_full));
  return metrics_of_job(replica_.job, std::move(heads));
}

Metrics Evaluator::losses(int batches) {
  const Watchdog::Phase scoring(replica_.rank.world.watchdog(), kScoring);
  launch_all({}, batches);
  std::vector<Metrics> heads;
  heads.reserve(heads_.size());
  for (HeadEvaluator& head : heads_) heads.push_back(head.summed_metrics());
  return metrics_of_job(replica_.job, std::move(heads));
}

Metrics evaluate(const Rank& rank, const Job& job, const DataSet& set) {
  Replica replica(rank, job);
  Metrics metrics = Evaluator::started(replica, standardized(job.schema, set), true)->run(true);
  rank.world.together(check_watched_files);
  return metrics;
}

}  // namespace lockstep
