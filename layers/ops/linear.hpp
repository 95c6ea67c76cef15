#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

struct LinearOptions {
  int groups = 1;             // x's columns and the weight's rows split into this many independent products
  bool float_output = false;  // float32 instead of the compute type
};

// x [..., groups * in], weight [out, in], bias [out] or empty -> [..., out]
Value linear(Value x, Value weight, Value bias = {}, const LinearOptions& options = {});

// The gradients of such a product, from operands in the compute type. The weight's is float32.
Value linear_weight_gradient(Value dy, Value x, int groups = 1);
Value linear_input_gradient(Value dy, Value weight, int groups = 1);

}  // namespace lockstep
