#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// The standardisation of the targets, each [features].
struct TargetUnit {
  Buffer mean, deviation, variance;
};

// The units in which each head's loss sees the examples' weights and targets.
class LossUnits {
 public:
  explicit LossUnits(const Job& job);

  // What the weights are divided by. `input` is the one whose steps the head has.
  double of_weights(const Head& head, const std::string& input);
  // In device memory, so that kernels do not depend on the data.
  TargetUnit of_targets(const std::string& head, KernelGraph& graph) const;
  void upload(Device& device) const;

 private:
  struct Units {
    std::vector<float> figures;
    std::shared_ptr<Region> of_targets;
    double of_weights = 0;
  };

  const Job& job_;
  std::map<std::string, Units> by_head_;
};

}  // namespace lockstep
