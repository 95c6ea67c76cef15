#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// The gradients found so far in a backward pass. Those of parameters are float32, all others in the compute type.
class Gradients {
 public:
  // Appends to its graph the backward pass of the sum of all elements of the `losses`. Calls `complete` for each
  // parameter that the loss depends on, as soon as nothing more can add to its gradient.
  static void derive(const std::vector<Buffer>& losses,
                     const std::function<void(Buffer parameter, Buffer gradient)>& complete);

  // Empty if the loss does not depend on `output`.
  Buffer of(Buffer output) const;

  // Adds what `contribution` traces to the gradient of `input`, if that needs one. Nothing waits for a parameter's
  // gradient until the end of the step, so its work goes to a side lane.
  void add(Buffer input, const std::function<Buffer()>& contribution);

  // Whether `gradient` is a loss's own, which is all ones.
  bool is_seed(Buffer gradient) const { return seeds_.contains(gradient.id()); }

 private:
  Lane lane_of(Buffer parameter);

  std::map<int, Buffer> found_;
  std::map<int, Lane> lanes_;
  std::set<int> seeds_;
};

// Returns `y`, a function of `x` alone, after defining how its gradient turns into that of `x`.
Buffer with_gradient(Buffer x, Buffer y, const std::function<Buffer(Buffer dy)>& backward);

}  // namespace lockstep
