#pragma once

#include <memory>

#include "runtime/inference/metrics.hpp"
#include "runtime/inference/score_collector.hpp"

namespace lockstep {

// One head's part of an evaluation: its sums on the device, its outputs on the host, and the figures from both.
class HeadEvaluator {
 public:
  HeadEvaluator(Replica& replica, const Head& head);

  // Scores the head in the program for each width in turn, the widest first.
  void add_to(HeadPass& pass, KernelGraph& kernels, const Loader& loader);
  // Null if its outputs are too many to collect.
  ScoreCollector* collector() const { return collector_.get(); }

  // Zeros for the figures that it can give.
  Metrics offered() const;
  // Whether those take the outputs. Unless `in_full`, only if that is cheap enough for each epoch.
  bool needs_scores(bool in_full) const;
  // Before a set's first batch.
  void reset();
  // Collective, after its last. The loss is without the head's scale.
  Metrics finish(bool in_full);
  // Likewise, but only the figures that the device has summed.
  Metrics summed_metrics();

 private:
  Totals<double> summed(Region& totals);

  Replica& replica_;
  Head head_;
  int terms_per_row_ = 0;  // 0 without an accuracy
  double weight_unit_ = 1;
  bool has_perplexity_ = false, has_pixel_rows_ = false, is_planned_ = false;
  std::shared_ptr<Region> totals_ = make_region(sizeof(Totals<double>));
  std::shared_ptr<Region> scaled_totals_;  // or null
  std::unique_ptr<ScoreCollector> collector_;
};

}  // namespace lockstep
