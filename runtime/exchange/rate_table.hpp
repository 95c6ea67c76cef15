#pragma once

#include <memory>

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// Tells UpdateWeights which weights decay, and which rates each group of the optimizer has. It is data, so that one
// kernel updates all groups, however they are mixed.
class RateTable {
 public:
  RateTable(const Job& job, const Parameters& parameters) : job_(job), parameters_(parameters) {}

  // Whether the optimizer's own figures hold for all weights, so that no kernel reads the table.
  bool is_uniform() const { return !has_groups() && job_.optimizer.decay_norms_and_biases != 0; }
  bool has_groups() const { return !job_.optimizer_groups.empty(); }

  // The marks, from the span on that holds the weight at `offset` in its bank.
  Place marks_from(size_t offset);
  Place rates();
  void upload(Device& device) const;

 private:
  const Job& job_;
  const Parameters& parameters_;
  std::shared_ptr<Region> marks_ = make_region(0), rates_ = make_region(0);
};

}  // namespace lockstep
