#include "runtime/inference/evaluator.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "runtime/data/schema/weights.hpp"
#include "runtime/formats/bytes/watched_file.hpp"
#include "runtime/preparation/preparation.hpp"
#include "runtime/replica/share_of_data.hpp"

namespace lockstep {
namespace {

// An AUC sorts the set once per class.
constexpr size_t kMostClassesEachEpoch = 8;

}  // namespace

NamedValues Metrics::named(const std::string& set) const {
  NamedValues values{{set + "_loss", loss}};
  if (scaled_loss) values.emplace_back(set + "_scaled_loss", *scaled_loss);
  if (accuracy) values.emplace_back(set + "_accuracy", *accuracy);
  if (auc) values.emplace_back(set + "_auc", *auc);
  if (perplexity) values.emplace_back(set + "_perplexity", *perplexity);
  return values;
}

Evaluator::Evaluator(Replica& replica, const DataSet& set, bool resident, const std::shared_ptr<Region>& arena)
    : replica_(replica),
      loader_(replica.device(), set, sharding_for(replica.rank, replica.job, set, false), resident, {},
              replica.units.of_weights()),
      scaled_totals_(replica.job.schema.target_scaling.mean.size() > 1 ? make_region(totals_->bytes) : nullptr),
      widths_(set, loader_.sharding(), loader_.sharding().steps_per_epoch(), replica.job.model.takes_any_width) {
  for (const int width : widths_.all()) {
    Pass pass(replica, loader_, false, width);
    const Buffer terms = pass.score(pass.kernels().opaque(totals_), {},
                                    scaled_totals_ ? pass.kernels().opaque(scaled_totals_) : Buffer{});
    if (by_width_.empty()) collector_ = ScoreCollector::of(replica, loader_, pass);
    if (collector_) collector_->ring().tap(pass.float_output());
    pass.advance_cursor();
    rules_ = pass.rules();
    if (pass.has_hits()) terms_per_row_ = terms.cols();
    has_perplexity_ = replica.job.loss.takes_classes && pass.output().lengths;
    has_pixel_rows_ = pass.has_pixel_rows();
    by_width_.push_back(std::make_unique<Program>(pass.kernels(), replica.device(), arena ? arena : replica.arena));
  }
  for (auto& event : batch_ends_) event = replica.device().make_event(false);
}

Evaluator::Evaluator(Replica& replica, const DataSet& set)
    : Evaluator(replica, set, has_room_for(replica.rank, replica.job, {set})) {}

std::unique_ptr<Evaluator> Evaluator::started(Replica& replica, const DataSet& set, bool new_replica) {
  const World& world = replica.rank.world;
  std::unique_ptr<Evaluator> evaluator;
  world.together([&] {
    evaluator = std::make_unique<Evaluator>(replica, set);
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

Metrics Evaluator::offered() const {
  Metrics metrics;
  if (terms_per_row_ > 0) metrics.accuracy = 0;
  if (collector_ && collector_->classifies()) metrics.auc = 0;
  if (has_perplexity_) metrics.perplexity = 0;
  return metrics;
}

void Evaluator::launch_all(ScoreCollector* collector) {
  const Watchdog::Phase evaluating(replica_.rank.world.watchdog(), kEvaluating);
  Device& device = replica_.device();
  loader_.seek(0);
  for (const auto& totals : {totals_, scaled_totals_}) {
    if (totals) device.stream(Lane::compute).zero(totals->data(device), totals->bytes);
  }
  // The host stays only a few batches ahead, so that the watchdog sees the device's progress.
  size_t turn = 0;
  const auto await_oldest = [&] {
    const size_t slot = turn++ % batch_ends_.size();
    replica_.rank.wait(*batch_ends_[slot]);
    if (collector != nullptr) collector->take(slot);
    return slot;
  };
  while (loader_.cursor().step < loader_.sharding().steps_per_epoch()) {
    const size_t slot = await_oldest();
    const size_t width = widths_.index_for(loader_.cursor().step);
    loader_.feed([&] { by_width_[width]->launch(); });
    if (collector != nullptr) collector->ring().copy_out(slot, width);
    device.stream(Lane::compute).record(*batch_ends_[slot]);
  }
  for (size_t left = batch_ends_.size(); left > 0; --left) await_oldest();
  replica_.rank.world.together([&] { loader_.release_error(); });
}

Totals<double> Evaluator::summed(Region& totals) {
  std::array<double, sizeof(Totals<double>) / sizeof(double)> sums{};
  replica_.device().copy_now(sums.data(), totals.data(replica_.device()), totals.bytes);
  replica_.rank.world.sum(sums);
  return std::bit_cast<Totals<double>>(sums);
}

Metrics Evaluator::summed_metrics() {
  const Totals<double> totals = summed(*totals_);
  const double divisor = totals.divisor(replica_.job.loss.normalize);
  Metrics metrics{totals.loss / divisor};
  if (scaled_totals_) metrics.scaled_loss = summed(*scaled_totals_).loss / divisor;
  if (totals.weight > 0) metrics.mean_loss = totals.loss / totals.weight;
  if (terms_per_row_ > 0 && totals.weight > 0) metrics.accuracy = totals.hits * terms_per_row_ / totals.weight;
  if (has_perplexity_ && totals.weight > 0) metrics.perplexity = std::exp(totals.loss / totals.weight);
  return metrics;
}

const Scores& Evaluator::scores() {
  launch_all(collector_.get());
  return collector_->finish();
}

Metrics Evaluator::run(bool in_full) {
  const Watchdog::Phase scoring(replica_.rank.world.watchdog(), kScoring);
  const bool is_cheap = collector_ && collector_->cols() <= kMostClassesEachEpoch && !has_pixel_rows_;
  const bool ranks = offered().auc && (is_cheap || in_full || replica_.job.watched_metric().ends_with("auc"));
  if (!ranks && !(in_full && collector_)) {
    launch_all(nullptr);
    return summed_metrics();
  }
  const Scores& all = scores();
  Metrics metrics = summed_metrics();
  if (!collector_->classifies()) {
    metrics.errors = all.errors();
    return metrics;
  }
  metrics.auc = all.auc();
  replica_.rank.world.broadcast(std::as_writable_bytes(std::span(&metrics.auc, 1)));
  if (in_full) metrics.confusion = all.confusion();
  return metrics;
}

Metrics evaluate(const Rank& rank, const Job& job, const DataSet& set) {
  Replica replica(rank, job);
  Metrics metrics = Evaluator::started(replica, standardized(job.schema, set), true)->run(true);
  rank.world.together(check_watched_files);
  return metrics;
}

}  // namespace lockstep
