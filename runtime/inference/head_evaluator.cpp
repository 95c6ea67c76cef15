#include "runtime/inference/head_evaluator.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace lockstep {
namespace {

// An AUC sorts the set once per class.
constexpr size_t kMostClassesEachEpoch = 8;

}  // namespace

HeadEvaluator::HeadEvaluator(Replica& replica, const Head& head) : replica_(replica), head_(head) {
  // The targets' units matter only beside others.
  const size_t units = replica.job.schema.of_head(head.name).target_scaling.mean.size();
  if (units > (replica.job.heads.size() > 1 ? 0 : 1)) scaled_totals_ = make_region(totals_->bytes);
}

void HeadEvaluator::add_to(HeadPass& pass, KernelGraph& kernels, const Loader& loader) {
  const Buffer terms = pass.score(
      {.totals = kernels.opaque(totals_), .scaled_totals = scaled_totals_ ? kernels.opaque(scaled_totals_) : Buffer{}});
  if (!std::exchange(is_planned_, true)) collector_ = ScoreCollector::of(replica_, loader, pass);
  if (collector_) collector_->tap(pass);
  if (pass.has_hits()) terms_per_row_ = terms.cols();
  has_perplexity_ = head_.loss.takes_classes && pass.output().lengths;
  has_pixel_rows_ = pass.has_pixel_rows();
  // Scoring has found the unit, so the input does not matter.
  if (pass.set().weight) weight_unit_ = replica_.units.of_weights(head_, "");
}

Metrics HeadEvaluator::offered() const {
  Metrics metrics{.head = head_.name};
  if (terms_per_row_ > 0) metrics.accuracy = 0;
  if (collector_ && collector_->classifies()) metrics.auc = 0;
  if (has_perplexity_) metrics.perplexity = 0;
  return metrics;
}

bool HeadEvaluator::needs_scores(bool in_full) const {
  if (!collector_ || in_full) return collector_ != nullptr;
  const bool is_cheap = collector_->cols() <= kMostClassesEachEpoch && !has_pixel_rows_;
  const bool is_watched = replica_.job.watched_metric().ends_with(head_.name + "_auc");
  return collector_->classifies() && (is_cheap || is_watched);
}

void HeadEvaluator::reset() {
  Device& device = replica_.device();
  for (const auto& totals : {totals_, scaled_totals_}) {
    if (totals) device.stream(Lane::compute).zero(totals->data(device), totals->bytes);
  }
}

Totals<double> HeadEvaluator::summed(Region& totals) {
  std::array<double, sizeof(Totals<double>) / sizeof(double)> sums{};
  replica_.device().copy_now(sums.data(), totals.data(replica_.device()), totals.bytes);
  replica_.rank.world.sum(sums);
  return std::bit_cast<Totals<double>>(sums);
}

Metrics HeadEvaluator::summed_metrics() {
  const Totals<double> totals = summed(*totals_);
  const double divisor = totals.divisor(head_.loss.normalize);
  Metrics metrics{.loss = totals.loss / divisor, .head = head_.name};
  metrics.sums = {totals.loss * weight_unit_, totals.hits * terms_per_row_ * weight_unit_, totals.weight * weight_unit_,
                  divisor};
  if (scaled_totals_) metrics.scaled_loss = summed(*scaled_totals_).loss / divisor;
  if (totals.weight > 0) metrics.mean_loss = totals.loss / totals.weight;
  if (terms_per_row_ > 0 && totals.weight > 0) metrics.accuracy = totals.hits * terms_per_row_ / totals.weight;
  if (has_perplexity_ && totals.weight > 0) metrics.perplexity = std::exp(totals.loss / totals.weight);
  return metrics;
}

Metrics HeadEvaluator::finish(bool in_full) {
  Metrics metrics = summed_metrics();
  if (!needs_scores(in_full)) return metrics;
  if (in_full) {
    metrics.take(collector_->finish());
  } else {
    metrics.auc = collector_->finish()->auc();
  }
  replica_.rank.world.broadcast(std::as_writable_bytes(std::span(&metrics.auc, 1)));
  return metrics;
}

}  // namespace lockstep
