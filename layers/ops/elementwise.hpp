// Element-wise operations and sums. Chains of them fuse into single kernels.
// In a binary operation, an operand may have one column, or only the other's last dimensions, like a bias.
#pragma once

#include "kernels/math/activation.cuh"
#include "layers/graph/graph.hpp"

namespace lockstep {

Value full(Graph& graph, const Spec& spec, float value);
Value cast(Value x, DType type);
// A parameter's ready-made copy in the compute type, or any other value cast to it. Carries no gradient.
Value working_copy(Value x);
// Writes `x` into persistent memory.
void assign(Value destination, Value x);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, float b);
Value operator*(Value a, float b);
// weight * x, but 0 wherever the weight is 0, even if x is not finite. The weight gets no gradient.
Value weigh(Value weight, Value x);
// 1 where a < b, else 0.
Value less(Value a, Value b);

// The origin of an activation's result.
struct Activated {
  Activation kind;
  Value input;
};
Value activation(Activation kind, Value x);
Value exp(Value x);
Value log(Value x);
Value softplus(Value x);

// `rate` of the elements become 0 and the others grow to keep the mean. The mask follows from the seed, the step,
// the example's position in the global batch and `site`, which tells a model's dropouts apart.
Value dropout(Value x, float rate, Value cursor, int site);

// [batch, C] or [batch, 1] -> [batch, ..., C]: each example's row, repeated.
Value spread(Value x, const Shape& shape);
// lengths [batch, 1] -> [batch, ..., 1], shaped as `rows` is: 1 in an example's first `length` rows, else 0.
Value step_mask(Value lengths, const Shape& rows);

// [batch, ..., C] -> [batch, C] in float32.
Value sum_per_example(Value x);
// [..., C] -> [C] in float32.
Value sum_all_rows(Value x);
// [..., C] -> [..., 1] in float32.
Value sum_columns(Value x);

}  // namespace lockstep
