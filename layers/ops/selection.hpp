// Comparisons, masks and choices. Operands broadcast as in NumPy.
#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// 1 where it holds, else 0. They have no gradient.
Value less(Value a, Value b);
inline Value greater(Value a, Value b) { return less(b, a); }
Value equal(Value a, Value b);

// `a` where the condition is not 0, else `b`. What is not chosen may be NaN.
Value where(Value condition, Value a, Value b);
// weight * x, but 0 wherever the weight is 0, even if x is not finite. The weight gets no gradient.
Value weigh(Value weight, Value x);
// Where the two are equal, each gets half of the gradient.
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);

// lengths [batch, 1] -> [batch, ..., 1], shaped as `rows` is: 1 in an example's first `length` rows, else 0.
Value step_mask(Value lengths, const Shape& rows);
// [batch, 1] as int32: `steps` for each example, and 0 for the slots that a short batch leaves empty.
Value full_lengths(Graph& graph, int64_t batch, int64_t steps);

// `rate` of the elements become 0 and the others grow to keep the mean. The mask follows from the seed, the step,
// the example's position in the global batch and `site`, which tells a model's dropouts apart.
Value dropout(Value x, float rate, int site);

}  // namespace lockstep
