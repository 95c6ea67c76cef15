// Operations on each element alone. Chains of them fuse into single kernels. Operands broadcast as in NumPy.
// On int32 alone, + - * and the operations of integers.hpp and selection.hpp are exact. All others give floats.
#pragma once

#include <concepts>
#include <string_view>

#include "kernels/math/activation.cuh"
#include "layers/ops/gradients.hpp"
#include "layers/ops/integers.hpp"
#include "layers/ops/reductions.hpp"
#include "layers/ops/selection.hpp"
#include "layers/ops/state.hpp"

namespace lockstep {

Value full(Graph& graph, const Spec& spec, float value);
// To int32, it rounds toward 0.
Value cast(Value x, DType type);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator-(Value x);

template <class Type>
concept Scalar = std::integral<Type> || std::floating_point<Type>;

// `number` in the shape of `x`, and in a type that keeps their arithmetic exact if both are integers.
Value constant_like(Value x, double number, bool is_whole);
template <Scalar Number>
Value constant_like(Value x, Number number) {
  return constant_like(x, static_cast<double>(number), std::integral<Number>);
}

Value operator+(Value a, Scalar auto b) { return a + constant_like(a, b); }
Value operator-(Value a, Scalar auto b) { return a - constant_like(a, b); }
Value operator*(Value a, Scalar auto b) { return a * constant_like(a, b); }
Value operator/(Value a, Scalar auto b) { return a / constant_like(a, b); }
Value operator+(Scalar auto a, Value b) { return b + a; }
Value operator-(Scalar auto a, Value b) { return constant_like(b, a) - b; }
Value operator*(Scalar auto a, Value b) { return b * a; }
Value operator/(Scalar auto a, Value b) { return constant_like(b, a) / b; }

Value activation(Activation kind, Value x);
Value abs(Value x);
Value exp(Value x);
Value log(Value x);
Value softplus(Value x);
Value sqrt(Value x);
Value rsqrt(Value x);
Value sin(Value x);
Value cos(Value x);
Value erf(Value x);
// x times the normal distribution function of x, which Activation::gelu approximates.
Value exact_gelu(Value x);
Value power(Value base, Value exponent);
Value power(Value base, float exponent);

// Attributes hold an activation by its name.
const char* name_of(Activation kind);
Activation activation_named(std::string_view name);

}  // namespace lockstep
