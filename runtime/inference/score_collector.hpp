#pragma once

#include <memory>

#include "runtime/inference/output_ring.hpp"
#include "runtime/replica/pass.hpp"
#include "runtime/results/scores.hpp"

namespace lockstep {

// Brings one head's outputs for a whole set to the root, batch by batch and without stalling the device.
class ScoreCollector {
 public:
  static constexpr size_t kBatchesUnderWay = 8;
  static constexpr int kMostOutputs = 128;  // for classes
  static constexpr int64_t kMostValues = int64_t{1} << 28U;

  // Null for outputs past those limits.
  static std::unique_ptr<ScoreCollector> of(Replica& replica, const Loader& loader, const HeadPass& pass);

  bool classifies() const { return scores_->problem != Problem::regression; }
  size_t cols() const { return scores_->cols; }

  // As those of OutputRing. The batches come in order.
  void tap(HeadPass& pass);
  void copy_out(size_t slot, size_t width_index);
  void take(size_t slot);
  // Collective. Only the root's have rows. The next call overwrites them.
  std::shared_ptr<const Scores> finish();

 private:
  ScoreCollector(Replica& replica, const Loader& loader, Problem problem, const HeadPass& pass);
  void read_targets(const std::vector<float>& lengths);
  // Errors are in the targets' unit. Their mean stays off, as the scores' offset.
  void to_target_unit(std::vector<float>& values) const;
  // Where an example is among the gathered slots of all ranks.
  size_t place_of(int example) const;
  void put_in_order(const std::vector<float>& outputs, const std::vector<float>& lengths);

  Replica& replica_;
  const Loader& loader_;
  DataSet set_;
  std::vector<double> deviations_;  // of standardised targets
  bool is_per_step_, has_pixel_rows_;
  std::optional<float> ignored_class_;
  int64_t rows_each_, target_rows_;  // in the widest batch, and in the set
  OutputRing outputs_ring_, lengths_ring_;
  std::vector<float> outputs_, lengths_;  // this rank's: [batches, slots, rows_each_, cols] and [batches, slots]
  std::shared_ptr<Scores> scores_;
};

}  // namespace lockstep
