// Operations that change the backward pass alone.
#pragma once

#include <functional>

#include "layers/graph/graph.hpp"

namespace lockstep {

// `x`, through which no gradient flows.
Value stop_gradient(Value x);

// Returns `y`, a function of `x`, after adding a way for its gradient to reach `x`.
Value with_gradient(Value x, Value y, const std::function<Value(Value dy)>& backward);

}  // namespace lockstep
