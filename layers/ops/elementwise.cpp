#include "layers/ops/elementwise.hpp"

#include <algorithm>
#include <numbers>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

using Op = const Operation&;

std::vector<Spec> infer_function(Op op) {
  const Value x = op["x"];
  return {x.spec().with_type(x.type() == DType::bf16 ? DType::bf16 : DType::f32)};
}

Value through_activation(Op op, Value dy) {
  const bool needs_input = slope_needs_input(activation_named(op.get<std::string>("function")));
  return dy * trace("activation_slope", {needs_input ? op["x"] : op.result()}, op.attributes);
}

Value through_abs(Op op, Value dy) {
  const Value x = op["x"], zero = constant_like(x, 0);
  return dy * (less(zero, x) - less(x, zero));
}

Value through_erf(Op op, Value dy) { return dy * exp(-(op["x"] * op["x"])) * (2 * std::numbers::inv_sqrtpi); }

Value normal_distribution(Value x) { return erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5; }

// From x alone, so that the forward pass keeps nothing else.
Value through_exact_gelu(Op op, Value dy) {
  const Value x = op["x"];
  return dy * (normal_distribution(x) + x * exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2));
}

// Both are 0 where PyTorch has them so, at an exponent or a result of 0.
Value to_base(Op op, Value dy) {
  return sum_to(dy * weigh(op["b"], power(op["a"], cast(op["b"], DType::f32) - 1)), op["a"].shape());
}

Value to_exponent(Op op, Value dy) {
  return sum_to(dy * where(op["a"], weigh(op.result(), log(op["a"])), constant_like(dy, 0)), op["b"].shape());
}

OperationKinds function_kinds() {
  const auto function = [](const char* name, Value (*gradient)(Op, Value)) {
    return OperationKind{name, {{"x", gradient}}, infer_function};
  };
  return {
      function("activation", through_activation),
      // Of the activation's input if slope_needs_input(), else of its result.
      function("activation_slope", nullptr),
      function("abs", through_abs),
      function("exp", [](Op op, Value dy) { return dy * op.result(); }),
      function("log", [](Op op, Value dy) { return dy / op["x"]; }),
      function("softplus", [](Op op, Value dy) { return dy * activation(Activation::sigmoid, op["x"]); }),
      function("sqrt", [](Op op, Value dy) { return dy / op.result() * 0.5F; }),
      function("rsqrt", [](Op op, Value dy) { return dy * op.result() / op["x"] * -0.5F; }),
      function("sin", [](Op op, Value dy) { return dy * cos(op["x"]); }),
      function("cos", [](Op op, Value dy) { return dy * -sin(op["x"]); }),
      function("erf", through_erf),
      {"exact_gelu",
       {{"x", through_exact_gelu}},
       infer_function,
       [](Op op) { return op["x"] * normal_distribution(op["x"]); }},
  };
}

}  // namespace

OperationKinds elementwise_kinds() {
  OperationKinds kinds{
      {"full", {}, from_type_and_shape},
      {"cast",
       {{"x", [](Op, Value dy) { return dy; }}},
       [](Op op) { return std::vector{op["x"].spec().with_type(op.get<DType>("type"))}; }},
      {"add",
       {{"a", [](Op op, Value dy) { return sum_to(dy, op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(dy, op["b"].shape()); }}},
       broadcast_exactly},
      {"subtract",
       {{"a", [](Op op, Value dy) { return sum_to(dy, op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(-dy, op["b"].shape()); }}},
       broadcast_exactly},
      {"multiply",
       {{"a", [](Op op, Value dy) { return sum_to(dy * op["b"], op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(dy * op["a"], op["b"].shape()); }}},
       broadcast_exactly},
      {"divide",
       {{"a", [](Op op, Value dy) { return sum_to(dy / op["b"], op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(-(dy * op.result() / op["b"]), op["b"].shape()); }}},
       broadcast_to_floats},
      {"power", {{"a", to_base}, {"b", to_exponent}}, broadcast_to_floats},
  };
  std::ranges::copy(function_kinds(), std::back_inserter(kinds));
  return kinds;
}

Value full(Graph& graph, const Spec& spec, float value) {
  return graph.add(operation_kind("full"), {}, {{"type", spec.type}, {"shape", spec.shape}, {"value", value}}).result();
}

Value cast(Value x, DType type) { return x.type() == type ? x : trace("cast", {x}, {{"type", type}}); }

Value constant_like(Value x, double number, bool is_whole) {
  if (is_whole && x.type() == DType::i32) return full_of_integer(x.graph(), x.shape(), static_cast<int64_t>(number));
  return full(x.graph(), {x.type() == DType::bf16 ? DType::bf16 : DType::f32, x.shape()}, static_cast<float>(number));
}

Value operator+(Value a, Value b) { return trace("add", {a, b}); }
Value operator-(Value a, Value b) { return trace("subtract", {a, b}); }
Value operator*(Value a, Value b) { return trace("multiply", {a, b}); }
Value operator/(Value a, Value b) { return trace("divide", {a, b}); }
Value operator-(Value x) { return x * -1; }

Value activation(Activation kind, Value x) {
  return kind == Activation::identity ? x : trace("activation", {x}, {{"function", name_of(kind)}});
}

Value abs(Value x) { return trace("abs", {x}); }
Value exp(Value x) { return trace("exp", {x}); }
Value log(Value x) { return trace("log", {x}); }
Value softplus(Value x) { return trace("softplus", {x}); }
Value sqrt(Value x) { return trace("sqrt", {x}); }
Value rsqrt(Value x) { return trace("rsqrt", {x}); }
Value sin(Value x) { return trace("sin", {x}); }
Value cos(Value x) { return trace("cos", {x}); }
Value erf(Value x) { return trace("erf", {x}); }
Value exact_gelu(Value x) { return trace("exact_gelu", {x}); }
Value power(Value base, Value exponent) { return trace("power", {base, exponent}); }

Value power(Value base, float exponent) {
  return exponent == 2 && base.type() != DType::i32 ? base * base : power(base, constant_like(base, exponent));
}

const char* name_of(Activation kind) { return kActivationNames[static_cast<int>(kind)]; }

Activation activation_named(std::string_view name) {
  const auto* found = std::ranges::find(kActivationNames, name);
  if (found == std::end(kActivationNames)) refuse("there is no activation named '{}'", name);
  return static_cast<Activation>(found - kActivationNames);
}

}  // namespace lockstep
