#include "layers/ops/elementwise.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

// The result is bf16 if an operand of its full shape is, and none of those is float32.
std::vector<Spec> infer_broadcast(const Operation& op) {
  Shape shape = op.operands.front().shape();
  for (const Value operand : op.operands) shape = broadcast_shapes(shape, operand.shape());
  const auto has_whole = [&](DType type) {
    return std::ranges::any_of(op.operands, [&](Value operand) { return operand.spec() == Spec{type, shape}; });
  };
  return {{has_whole(DType::bf16) && !has_whole(DType::f32) ? DType::bf16 : DType::f32, shape}};
}

std::vector<Spec> infer_step_mask(const Operation& op) {
  const auto& shape = op.get<Shape>("shape");
  if (shape.size() < 2 || shape.back() != 1 || op["lengths"].shape() != Shape{shape[0], 1})
    refuse("lengths of shape {} do not fit rows of shape {}", to_text(op["lengths"].shape()), to_text(shape));
  return {{DType::f32, shape}};
}

Value through_activation(const Operation& op, Value dy) {
  const bool needs_input = slope_needs_input(activation_named(op.get<std::string>("function")));
  return dy * trace("activation_slope", {needs_input ? op["x"] : op.result()}, op.attributes);
}

Value scalar_beside(Value x, float value) { return full(x.graph(), x.spec(), value); }

OperationKinds arithmetic_kinds() {
  using Op = const Operation&;
  return {
      {"add",
       {{"a", [](Op op, Value dy) { return sum_to(dy, op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(dy, op["b"].shape()); }}},
       infer_broadcast},
      {"subtract",
       {{"a", [](Op op, Value dy) { return sum_to(dy, op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(dy * -1, op["b"].shape()); }}},
       infer_broadcast},
      {"multiply",
       {{"a", [](Op op, Value dy) { return sum_to(dy * op["b"], op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(dy * op["a"], op["b"].shape()); }}},
       infer_broadcast},
      {"divide",
       {{"a", [](Op op, Value dy) { return sum_to(dy / op["b"], op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(dy * op.result() / op["b"] * -1, op["b"].shape()); }}},
       infer_broadcast},
      {"weigh",
       {{"weight"}, {"x", [](Op op, Value dy) { return sum_to(weigh(op["weight"], dy), op["x"].shape()); }}},
       infer_broadcast},
      {"less", {{"a"}, {"b"}}, infer_broadcast},
  };
}

}  // namespace

OperationKinds elementwise_kinds() {
  using Op = const Operation&;
  OperationKinds kinds{
      {"full", {}, from_type_and_shape},
      {"dropout_mask", {}, from_type_and_shape},
      {"step_mask", {{"lengths"}}, infer_step_mask},
      {"cast",
       {{"x", [](Op, Value dy) { return dy; }}},
       [](Op op) { return std::vector{op["x"].spec().with_type(op.get<DType>("type"))}; }},
      {"with_gradient", {{"y"}, {"x", [](Op op, Value dy) { return op.backward(dy); }}}, like_first_operand},
      {"activation", {{"x", through_activation}}, like_first_operand},
      // Of the activation's input if slope_needs_input(), else of its result.
      {"activation_slope", {{"x"}}, like_first_operand},
      {"exp", {{"x", [](Op op, Value dy) { return dy * op.result(); }}}, like_first_operand},
      {"log", {{"x", [](Op op, Value dy) { return dy / op["x"]; }}}, like_first_operand},
      {"softplus",
       {{"x", [](Op op, Value dy) { return dy * activation(Activation::sigmoid, op["x"]); }}},
       like_first_operand},
  };
  std::ranges::copy(arithmetic_kinds(), std::back_inserter(kinds));
  return kinds;
}

Value full(Graph& graph, const Spec& spec, float value) {
  return graph.add(operation_kind("full"), {}, {{"type", spec.type}, {"shape", spec.shape}, {"value", value}}).result();
}

Value cast(Value x, DType type) { return x.type() == type ? x : trace("cast", {x}, {{"type", type}}); }

Value operator+(Value a, Value b) { return trace("add", {a, b}); }
Value operator-(Value a, Value b) { return trace("subtract", {a, b}); }
Value operator*(Value a, Value b) { return trace("multiply", {a, b}); }
Value operator/(Value a, Value b) { return trace("divide", {a, b}); }
Value operator+(Value a, float b) { return a + scalar_beside(a, b); }
Value operator*(Value a, float b) { return a * scalar_beside(a, b); }
Value weigh(Value weight, Value x) { return trace("weigh", {weight, x}); }
Value less(Value a, Value b) { return trace("less", {a, b}); }

Value activation(Activation kind, Value x) {
  return kind == Activation::identity ? x : trace("activation", {x}, {{"function", name_of(kind)}});
}

Value exp(Value x) { return trace("exp", {x}); }
Value log(Value x) { return trace("log", {x}); }
Value softplus(Value x) { return trace("softplus", {x}); }

Value dropout(Value x, float rate, int site) {
  if (!(rate >= 0 && rate < 1)) refuse("a dropout rate must be at least 0 and below 1, not {}", rate);
  if (rate == 0 || !x.graph().options().training) return x;
  const Attributes mask{{"type", x.type()}, {"shape", x.shape()}, {"rate", rate}, {"site", site}};
  return x * x.graph().add(operation_kind("dropout_mask"), {}, mask).result();
}

Value step_mask(Value lengths, const Shape& rows) {
  return trace("step_mask", {lengths}, {{"shape", Spec{DType::f32, rows}.with_cols(1).shape}});
}

Value with_gradient(Value x, Value y, const std::function<Value(Value)>& backward) {
  Operation& op = x.graph().add(operation_kind("with_gradient"), {y, x});
  op.backward = backward;
  return op.result();
}

const char* name_of(Activation kind) { return kActivationNames[static_cast<int>(kind)]; }

Activation activation_named(std::string_view name) {
  const auto* found = std::ranges::find(kActivationNames, name);
  if (found == std::end(kActivationNames)) refuse("there is no activation named '{}'", name);
  return static_cast<Activation>(found - kActivationNames);
}

}  // namespace lockstep
