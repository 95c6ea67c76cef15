#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

struct LinearOptions {
  int groups = 1;             // x's columns and the weight's rows split into this many independent products
  bool float_output = false;  // float32 instead of the compute type
};

// x [..., groups * in], weight [out, in], bias [out] or empty -> [..., out]
Value linear(Value x, Value weight, Value bias = {}, const LinearOptions& options = {});

// a [..., m, k], b [..., k, n] -> [..., m, n] in the compute type. The leading axes broadcast.
Value matmul(Value a, Value b);

}  // namespace lockstep
