// Operations on each element alone. Chains of them fuse into single kernels. Operands broadcast as in NumPy.
#pragma once

#include <functional>
#include <string_view>

#include "kernels/math/activation.cuh"
#include "layers/ops/reductions.hpp"
#include "layers/ops/state.hpp"

namespace lockstep {

Value full(Graph& graph, const Spec& spec, float value);
Value cast(Value x, DType type);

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

Value activation(Activation kind, Value x);
Value exp(Value x);
Value log(Value x);
Value softplus(Value x);

// `rate` of the elements become 0 and the others grow to keep the mean. The mask follows from the seed, the step,
// the example's position in the global batch and `site`, which tells a model's dropouts apart.
Value dropout(Value x, float rate, int site);

// lengths [batch, 1] -> [batch, ..., 1], shaped as `rows` is: 1 in an example's first `length` rows, else 0.
Value step_mask(Value lengths, const Shape& rows);

// Returns `y`, a function of `x`, after adding a way for its gradient to reach `x`.
Value with_gradient(Value x, Value y, const std::function<Value(Value dy)>& backward);

// Attributes hold an activation by its name.
const char* name_of(Activation kind);
Activation activation_named(std::string_view name);

}  // namespace lockstep
