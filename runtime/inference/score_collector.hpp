#pragma once

#include <memory>

#include "runtime/inference/output_ring.hpp"
#include "runtime/replica/pass.hpp"
#include "runtime/results/scores.hpp"

namespace lockstep {

// Brings a whole set's outputs to the root, batch by batch and without stalling the device.
class ScoreCollector {
 public:
  static constexpr size_t kBatchesUnderWay = 8;
  static constexpr int kMostOutputs = 128;  // for classes
  static constexpr int64_t kMostValues = int64_t{1} << 28U;

  // Null for outputs past those limits.
  static std::unique_ptr<ScoreCollector> of(Replica& replica, const Loader& loader, const Pass& pass);

  bool classifies() const { return scores_.problem != Problem::regression; }
  size_t cols() const { return scores_.cols; }

  OutputRing& ring() { return ring_; }
  // From the ring, in the order of the batches.
  void take(size_t slot) { ring_.take(slot, mine_); }
  // Collective. Only the root's have rows.
  const Scores& finish();

 private:
  ScoreCollector(Replica& replica, const Loader& loader, Problem problem, const Pass& pass);
  // The rows of each example that count.
  std::vector<float> lengths() const;
  void read_targets();
  // Errors are in the targets' unit. Their mean stays off, which changes no figure and keeps more digits.
  void to_target_unit(std::vector<float>& values) const;
  void put_in_order(const std::vector<float>& all, size_t per_rank);

  Replica& replica_;
  const Loader& loader_;
  bool is_per_step_, has_pixel_rows_;
  std::optional<float> ignored_class_;
  int64_t rows_each_;
  OutputRing ring_;
  std::vector<float> mine_;  // [batches, slots, rows_each_, cols]
  Scores scores_;
};

}  // namespace lockstep
