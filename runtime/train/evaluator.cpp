#include "runtime/train/evaluator.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace lockstep {

NamedValues Metrics::named(const std::string& set) const {
  NamedValues values{{set + "_loss", loss}};
  if (accuracy) values.emplace_back(set + "_accuracy", *accuracy);
  if (perplexity) values.emplace_back(set + "_perplexity", *perplexity);
  return values;
}

Evaluator::Evaluator(Replica& replica, const DataSet& set, bool resident)
    : replica_(replica),
      loader_(replica.device(), set, replica.sharding_for(set, false), resident),
      widths_(set, loader_.sharding(), loader_.sharding().steps_per_epoch(), replica.job.model.takes_any_width) {
  for (const int width : widths_.all()) {
    Pass pass(replica, loader_, false, width);
    const Value terms = pass.score(pass.graph().opaque(totals_));
    pass.advance_cursor();
    rules_ = pass.rules();
    if (pass.has_hits()) terms_per_row_ = terms.cols();
    has_perplexity_ = replica.job.loss.takes_classes && pass.output().lengths;
    by_width_.push_back(std::make_unique<Program>(pass.graph(), replica.device(), replica.arena));
  }
  for (auto& event : batch_ends_) event = replica.device().make_event(false);
}

Metrics Evaluator::offered() const {
  Metrics metrics;
  if (terms_per_row_ > 0) metrics.accuracy = 0;
  if (has_perplexity_) metrics.perplexity = 0;
  return metrics;
}

Metrics Evaluator::run() {
  const Watchdog::Phase evaluating(replica_.rank.world.watchdog(), kEvaluating);
  Device& device = replica_.device();
  loader_.seek(0);
  device.stream(Lane::compute).zero(totals_->data(device), totals_->bytes);
  // The host stays only a few batches ahead, so that the watchdog sees the device's progress.
  size_t turn = 0;
  const auto await_oldest = [&]() -> Event& {
    Event& end = *batch_ends_[turn++ % batch_ends_.size()];
    replica_.rank.wait(end);
    return end;
  };
  while (loader_.cursor().step < loader_.sharding().steps_per_epoch()) {
    Event& end = await_oldest();
    loader_.feed([&] { by_width_[widths_.index_for(loader_.cursor().step)]->launch(); });
    device.stream(Lane::compute).record(end);
  }
  for (size_t left = batch_ends_.size(); left > 0; --left) await_oldest();

  std::array<double, sizeof(Totals<double>) / sizeof(double)> sums{};
  device.copy_now(sums.data(), totals_->data(device), totals_->bytes);
  replica_.rank.world.sum(sums);
  const auto totals = std::bit_cast<Totals<double>>(sums);
  Metrics metrics{totals.loss / totals.divisor(replica_.job.loss.normalize)};
  if (terms_per_row_ > 0 && totals.weight > 0) metrics.accuracy = totals.hits * terms_per_row_ / totals.weight;
  if (has_perplexity_ && totals.weight > 0) metrics.perplexity = std::exp(totals.loss / totals.weight);
  return metrics;
}

}  // namespace lockstep
