#include "layers/ops/selection.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

using Op = const Operation&;

std::vector<Spec> infer_where(Op op) {
  const Value a = op["a"], b = op["b"];
  const Shape shape = broadcast_shapes(op["condition"].shape(), broadcast_shapes(a.shape(), b.shape()));
  return {{a.type() == b.type() ? a.type() : float_type_of({a, b}, shape), shape}};
}

std::vector<Spec> infer_step_mask(Op op) {
  const auto& shape = op.get<Shape>("shape");
  if (shape.size() < 2 || shape.back() != 1 || op["lengths"].shape() != Shape{shape[0], 1})
    refuse("lengths of shape {} do not fit rows of shape {}", to_text(op["lengths"].shape()), to_text(shape));
  return {{DType::f32, shape}};
}

// The share of the gradient of maximum(winner, other) that goes to `winner`.
Value share_of(Value winner, Value other) { return (less(other, winner) - less(winner, other) + 1) * 0.5F; }

}  // namespace

OperationKinds selection_kinds() {
  return {
      {"less", {{"a"}, {"b"}}, broadcast_to_floats},
      {"equal", {{"a"}, {"b"}}, [](Op op) { return std::vector{broadcast_to_floats(op)[0].with_type(DType::f32)}; }},
      {"where",
       {{"condition"},
        {"a",
         [](Op op, Value dy) { return sum_to(where(op["condition"], dy, constant_like(dy, 0)), op["a"].shape()); }},
        {"b",
         [](Op op, Value dy) { return sum_to(where(op["condition"], constant_like(dy, 0), dy), op["b"].shape()); }}},
       infer_where},
      {"weigh",
       {{"weight"}, {"x", [](Op op, Value dy) { return sum_to(weigh(op["weight"], dy), op["x"].shape()); }}},
       broadcast_to_floats},
      {"maximum",
       {{"a", [](Op op, Value dy) { return sum_to(weigh(share_of(op["a"], op["b"]), dy), op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(weigh(share_of(op["b"], op["a"]), dy), op["b"].shape()); }}},
       broadcast_exactly},
      {"minimum",
       {{"a", [](Op op, Value dy) { return sum_to(weigh(share_of(op["b"], op["a"]), dy), op["a"].shape()); }},
        {"b", [](Op op, Value dy) { return sum_to(weigh(share_of(op["a"], op["b"]), dy), op["b"].shape()); }}},
       broadcast_exactly},
      {"step_mask", {{"lengths"}}, infer_step_mask},
      {"full_lengths", {}, from_type_and_shape},
      {"dropout_mask", {}, from_type_and_shape},
  };
}

Value less(Value a, Value b) { return trace("less", {a, b}); }
Value equal(Value a, Value b) { return trace("equal", {a, b}); }
Value where(Value condition, Value a, Value b) { return trace("where", {condition, a, b}); }
Value weigh(Value weight, Value x) { return trace("weigh", {weight, x}); }
Value maximum(Value a, Value b) { return trace("maximum", {a, b}); }
Value minimum(Value a, Value b) { return trace("minimum", {a, b}); }

Value step_mask(Value lengths, const Shape& rows) {
  return trace("step_mask", {lengths}, {{"shape", Spec{DType::f32, rows}.with_cols(1).shape}});
}

Value full_lengths(Graph& graph, int64_t batch, int64_t steps) {
  const Attributes attributes{{"type", DType::i32}, {"shape", Shape{batch, 1}}, {"value", steps}};
  return graph.add(operation_kind("full_lengths"), {}, attributes).result();
}

Value dropout(Value x, float rate, int site) {
  if (!(rate >= 0 && rate < 1)) refuse("a dropout rate must be at least 0 and below 1, not {}", rate);
  if (rate == 0 || !x.graph().options().training) return x;
  const Attributes mask{{"type", float_type_of({x}, x.shape())}, {"shape", x.shape()}, {"rate", rate}, {"site", site}};
  return x * x.graph().add(operation_kind("dropout_mask"), {}, mask).result();
}

}  // namespace lockstep
