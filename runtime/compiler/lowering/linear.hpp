// The gradients of `linear`, from operands in the compute type. None of these leaves a gradient rule.
#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep::emit {

// In float32.
Buffer linear_weight_gradient(Buffer dy, Buffer x, int groups = 1);
Buffer linear_input_gradient(Buffer dy, Buffer weight, int groups = 1);

}  // namespace lockstep::emit
