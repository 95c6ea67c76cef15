#pragma once

#include <functional>
#include <map>

#include "layers/graph/graph.hpp"

namespace lockstep {

// The gradients found so far in a backward pass. Those of parameters are float32, all others in the compute type.
class Gradients {
 public:
  // Appends to its graph the backward pass of the sum of all elements of `loss`. Calls `complete` for each
  // parameter that the loss depends on, as soon as nothing more can add to its gradient.
  static void derive(Value loss, const std::function<void(Value parameter, Value gradient)>& complete);

  // Empty if the loss does not depend on `output`.
  Value of(Value output) const;

  // Adds what `contribution` traces to the gradient of `input`, if that needs one. Nothing waits for a parameter's
  // gradient until the end of the step, so its work goes to a side lane.
  void add(Value input, const std::function<Value()>& contribution);

  // Whether `gradient` is the loss's own, which is all ones.
  bool is_seed(Value gradient) const { return gradient == seed_; }

 private:
  Lane lane_of(Value parameter);

  std::map<int, Value> found_;
  std::map<int, Lane> lanes_;
  Value seed_;
};

// Returns `y`, a function of `x` alone, after defining how its gradient turns into that of `x`.
Value with_gradient(Value x, Value y, const std::function<Value(Value dy)>& backward);

}  // namespace lockstep
