#pragma once

#include <memory>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// The standardisation of the targets, each [features].
struct TargetUnit {
  Buffer mean, deviation, variance;
};

// The units in which a job's loss sees the examples' weights and targets.
class LossUnits {
 public:
  explicit LossUnits(const Job& job);

  // What the examples' weights are divided by.
  double of_weights();
  // In device memory, so that kernels do not depend on the data.
  TargetUnit of_targets(KernelGraph& graph) const;
  void upload(Device& device) const;

 private:
  const Job& job_;
  double of_weights_ = 0;
  std::vector<float> figures_;
  std::shared_ptr<Region> of_targets_;
};

}  // namespace lockstep
