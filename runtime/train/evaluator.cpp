#include "runtime/train/evaluator.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace lockstep {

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
}

Metrics Evaluator::run() {
  Device& device = replica_.device();
  loader_.seek(0);
  device.stream(Lane::compute).zero(totals_->data(device), totals_->bytes);
  while (loader_.cursor().step < loader_.sharding().steps_per_epoch()) {
    loader_.feed([&] { by_width_[widths_.index_for(loader_.cursor().step)]->launch(); });
  }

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
