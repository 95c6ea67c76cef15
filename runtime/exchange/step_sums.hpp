#pragma once

#include <memory>

#include "comm/buckets/buckets.hpp"
#include "kernels/update/totals.cuh"
#include "runtime/compiler/store/parameters.hpp"

namespace lockstep {

// Which part of a rank's batch a program takes.
enum class MicroBatch { only, earlier, last };

// All that a step sums over its micro-batches and ranks: the gradients of the trainable weights, and StepTotals with
// the loss and the ranks' requests. They share one region, so that the totals can travel in the first bucket.
class StepSums {
 public:
  explicit StepSums(const Parameters& parameters) : parameters_(parameters) {}

  void add_gradient(const Parameter& parameter, Buffer gradient, MicroBatch which);
  void add_totals(Buffer totals, MicroBatch which);

  const std::shared_ptr<Region>& region() const { return sums_; }
  // These runs of it, in floats.
  Bucket gradients() const { return {0, parameters_.floats(Bank::trainable)}; }
  static Bucket gradient_of(const Parameter& parameter) {
    return {parameter.placement.offset, parameter.placement.offset + parameter.placement.size};
  }
  Bucket totals() const { return {gradients().end, gradients().end + sizeof(StepTotals) / sizeof(float)}; }

 private:
  void add(Buffer part, const Bucket& run, MicroBatch which);

  const Parameters& parameters_;
  std::shared_ptr<Region> sums_ = make_region(0);
  std::shared_ptr<Region> so_far_ = make_region(0);  // of the earlier micro-batches
};

}  // namespace lockstep
