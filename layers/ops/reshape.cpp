#include "layers/ops/reshape.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_reshape(const Operation& op) {
  const Value x = op["x"];
  const auto& shape = op.get<Shape>("shape");
  if (element_count(shape) != element_count(x.shape()) || std::ranges::any_of(shape, [](int64_t n) { return n < 1; }))
    refuse("cannot reshape {} to {}", to_text(x.shape()), to_text(shape));
  return {{x.type(), shape}};
}

std::vector<Spec> infer_permute(const Operation& op) {
  const Value x = op["x"];
  const auto& order = op.get<Shape>("order");
  if (!std::ranges::is_permutation(order, in_order(x.rank())))
    refuse("{} is no order of the axes of shape {}", to_text(order), to_text(x.shape()));
  return {{x.type(), permuted(x.shape(), order)}};
}

// The result of a slice, or the operand of its reverse, `unslice`, which fills the rest of `size` with zeros.
Shape sliced(const Operation& op, Shape whole) {
  int64_t& size = whole[axis_in(whole, op.integer("axis"))];
  const auto begin = op.get<int64_t>("begin"), end = op.get<int64_t>("end"), step = op.get<int64_t>("step");
  if (begin < 0 || end <= begin || end > size || step < 1) {
    refuse("cannot take from {} up to {}, in steps of {}, along axis {} of shape {}", begin, end, step,
           op.integer("axis"), to_text(whole));
  }
  size = ceil_div(end - begin, step);
  return whole;
}

std::vector<Spec> infer_unslice(const Operation& op) {
  Spec whole = op["x"].spec();
  whole.shape[axis_in(whole.shape, op.integer("axis"))] = op.get<int64_t>("size");
  if (sliced(op, whole.shape) != op["x"].shape()) refuse("shape {} is no such slice", to_text(op["x"].shape()));
  return {whole};
}

std::vector<Spec> infer_concatenate(const Operation& op) {
  const Value a = op["a"], b = op["b"];
  const int axis = axis_in(a.shape(), op.integer("axis"));
  if (a.rank() != b.rank() || collapsed(a.shape(), {axis}) != collapsed(b.shape(), {axis}))
    refuse("cannot concatenate shapes {} and {} along axis {}", to_text(a.shape()), to_text(b.shape()), axis);
  Spec joined{a.type() == b.type() ? a.type() : DType::f32, a.shape()};
  joined.shape[axis] += b.shape()[axis];
  return {joined};
}

Value through_slice(const Operation& op, Value dy) {
  Attributes attributes = op.attributes;
  attributes["size"] = op["x"].shape()[op.integer("axis")];
  return trace("unslice", {dy}, attributes);
}

Value through_unslice(const Operation& op, Value dy) {
  return slice(dy, op.integer("axis"), op.get<int64_t>("begin"), op.get<int64_t>("end"), op.get<int64_t>("step"));
}

Value to_first_part(const Operation& op, Value dy) {
  const int axis = op.integer("axis");
  return slice(dy, axis, 0, op["a"].shape()[axis]);
}

Value to_second_part(const Operation& op, Value dy) {
  const int axis = op.integer("axis");
  return slice(dy, axis, op["a"].shape()[axis], dy.shape()[axis]);
}

}  // namespace

OperationKinds reshape_kinds() {
  return {
      {"reshape", {{"x", [](const Operation& op, Value dy) { return reshape(dy, op["x"].shape()); }}}, infer_reshape},
      {"permute",
       {{"x", [](const Operation& op, Value dy) { return permute(dy, inverse_of(op.get<Shape>("order"))); }}},
       infer_permute},
      {"slice",
       {{"x", through_slice}},
       [](const Operation& op) {
         return std::vector{Spec{op["x"].type(), sliced(op, op["x"].shape())}};
       }},
      {"unslice", {{"x", through_unslice}}, infer_unslice},
      {"concatenate", {{"a", to_first_part}, {"b", to_second_part}}, infer_concatenate},
  };
}

Value reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : trace("reshape", {x}, {{"shape", shape}});
}

Value permute(Value x, const Axes& order) {
  Axes from_zero;
  for (const int64_t axis : order) from_zero.push_back(axis_in(x.shape(), axis));
  return trace("permute", {x}, {{"order", from_zero}});
}

Value transpose(Value x, int first, int second) {
  Axes order = in_order(x.rank());
  std::swap(order[axis_in(x.shape(), first)], order[axis_in(x.shape(), second)]);
  return permute(x, order);
}

Value slice(Value x, int axis, int64_t begin, int64_t end, int64_t step) {
  return trace("slice", {x}, {{"axis", axis_in(x.shape(), axis)}, {"begin", begin}, {"end", end}, {"step", step}});
}

Value pad(Value x, int axis, int64_t before, int64_t after) {
  if (before < 0 || after < 0) refuse("padding must be at least 0, not {} and {}", before, after);
  axis = axis_in(x.shape(), axis);
  const int64_t end = before + x.shape()[axis];
  return trace("unslice", {x}, {{"axis", axis}, {"begin", before}, {"end", end}, {"step", 1}, {"size", end + after}});
}

// By halves, so that each element is copied only a few times.
Value concatenate(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) refuse("there is nothing to concatenate");
  if (parts.size() == 1) return parts.front();
  const auto middle = parts.begin() + std::ssize(parts) / 2;
  return trace("concatenate", {concatenate({parts.begin(), middle}, axis), concatenate({middle, parts.end()}, axis)},
               {{"axis", axis_in(parts.front().shape(), axis)}});
}

Value channels_first(Value image, const Shape& shape) {
  Axes order = in_order(image.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return reshape(permute(image, order), shape);
}

Value slice_columns(Value x, int first, int count) { return slice(x, -1, first, int64_t{first} + count); }

Value concatenate_columns(Value left, Value right) { return concatenate({left, right}, -1); }

Axes in_order(int rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape permuted(const Shape& shape, const Axes& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

Axes inverse_of(const Axes& order) {
  Axes inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

}  // namespace lockstep
