// Exact arithmetic on int32, beside + - and *. It wraps around, and has no gradient.
#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

Value full_of_integer(Graph& graph, const Shape& shape, int64_t value);
// [count]: 0, 1, 2 and so on.
Value arange(Graph& graph, int64_t count);

// As in Python: the quotient is rounded down, and the remainder has the sign of `b`. A `b` of 0 gives a quotient of 0.
Value floor_divide(Value a, Value b);
Value remainder(Value a, Value b);

}  // namespace lockstep
