#include "layers/ops/reductions.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

// A reduction and a broadcast both join a `whole` shape to a `part`, which lacks `axes`. Whether the part has
// axes of size 1 in their place, or elsewhere, does not matter.
void check_part(const Operation& op, const Shape& whole, Shape part) {
  Shape wanted = collapsed(whole, op.get<Shape>("axes"));
  std::erase(wanted, 1);
  std::erase(part, 1);
  if (part != wanted)
    refuse("{} cannot turn shape {} into {}", op.name(), to_text(op["x"].shape()), to_text(op.get<Shape>("shape")));
}

std::vector<Spec> infer_reduction(const Operation& op) {
  check_part(op, op["x"].shape(), op.get<Shape>("shape"));
  return {{DType::f32, op.get<Shape>("shape")}};
}

std::vector<Spec> infer_broadcast(const Operation& op) {
  check_part(op, op.get<Shape>("shape"), op["x"].shape());
  return {{op["x"].type(), op.get<Shape>("shape")}};
}

// `name` along the axes of `op`, back to the shape of its operand.
Value reversed(std::string_view name, const Operation& op, Value y) {
  return trace(name, {y}, {{"axes", op.get<Shape>("axes")}, {"shape", op["x"].shape()}});
}

Value mean_by_sum(const Operation& op) {
  const int64_t count = element_count(op["x"].shape()) / element_count(op.result().shape());
  return trace("sum", {op["x"]}, op.attributes) * (1 / static_cast<double>(count));
}

Value through_max(const Operation& op, Value dy) {
  const Value winners = equal(op["x"], reversed("broadcast", op, op.result()));
  return weigh(winners, reversed("broadcast", op, dy / trace("sum", {winners}, op.attributes)));
}

std::vector<Spec> infer_max_of_steps(const Operation& op) {
  const Value x = op["x"], lengths = op["lengths"];
  if (x.rank() != 3 || lengths.shape() != Shape{x.shape()[0], 1})
    refuse("max_of_steps cannot combine input {} and lengths {}", to_text(x.shape()), to_text(lengths.shape()));
  return {{DType::f32, {x.shape()[0], x.cols()}}};
}

Value max_of_masked(const Operation& op) {
  const Value x = cast(op["x"], DType::f32), lengths = op["lengths"];
  const Value greatest = max(where(step_mask(lengths, x.shape()), x, constant_like(x, kLowest)), {1});
  return weigh(less(constant_like(lengths, 0), lengths), greatest);
}

Axes axes_between(int64_t first, int64_t end) {
  Axes axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Those along which broadcasting repeats `part` to fill `whole`.
Axes repeated_axes(const Shape& part, const Shape& whole) {
  if (broadcast_shapes(part, whole) != whole)
    refuse("shape {} does not broadcast to {}", to_text(part), to_text(whole));
  const int64_t added = std::ssize(whole) - std::ssize(part);
  Axes axes = axes_between(0, added);
  for (int64_t axis = added; axis < std::ssize(whole); ++axis) {
    if (part[axis - added] != whole[axis]) axes.push_back(axis);
  }
  return axes;
}

Value reduce(std::string_view name, Value x, Axes axes, bool keep_axes) {
  for (int64_t& axis : axes) axis = axis_in(x.shape(), axis);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) refuse("{} was given an axis twice", name);
  Shape shape = collapsed(x.shape(), axes);
  for (auto axis = axes.rbegin(); !keep_axes && axis != axes.rend() && shape.size() > 1; ++axis)
    shape.erase(shape.begin() + *axis);
  return trace(name, {x}, {{"axes", axes}, {"shape", shape}});
}

}  // namespace

OperationKinds reduction_kinds() {
  using Op = const Operation&;
  return {
      {"sum", {{"x", [](Op op, Value dy) { return reversed("broadcast", op, dy); }}}, infer_reduction},
      {"mean", {{"x"}}, infer_reduction, mean_by_sum},
      {"max", {{"x", through_max}}, infer_reduction},
      {"max_of_steps", {{"x"}, {"lengths"}}, infer_max_of_steps, max_of_masked},
      {"broadcast", {{"x", [](Op op, Value dy) { return reversed("sum", op, dy); }}}, infer_broadcast},
  };
}

Value sum(Value x, const Axes& axes, bool keep_axes) { return reduce("sum", x, axes, keep_axes); }
Value mean(Value x, const Axes& axes, bool keep_axes) { return reduce("mean", x, axes, keep_axes); }
Value max(Value x, const Axes& axes, bool keep_axes) { return reduce("max", x, axes, keep_axes); }
Value min(Value x, const Axes& axes, bool keep_axes) { return -max(-x, axes, keep_axes); }

Value sum_per_example(Value x) { return sum(x, axes_between(1, x.rank() - 1)); }
Value max_of_steps(Value x, Value lengths) { return trace("max_of_steps", {x, lengths}); }
Value sum_all_rows(Value x) { return sum(x, axes_between(0, x.rank() - 1)); }
Value sum_columns(Value x) { return x.cols() == 1 ? cast(x, DType::f32) : sum(x, {-1}, true); }

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  auto size = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*size != other && *size != 1 && other != 1) refuse("shapes {} and {} do not broadcast", to_text(a), to_text(b));
    *size = std::max(*size, other);
    ++size;
  }
  return result;
}

Value broadcast_to(Value x, const Shape& shape) {
  return x.shape() == shape ? x
                            : trace("broadcast", {x}, {{"axes", repeated_axes(x.shape(), shape)}, {"shape", shape}});
}

Value sum_to(Value x, const Shape& shape) {
  return x.shape() == shape ? x : trace("sum", {x}, {{"axes", repeated_axes(shape, x.shape())}, {"shape", shape}});
}

Value spread(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x.rank() != 2 || shape.size() < 2 || x.rows() != shape[0] || (x.cols() != 1 && x.cols() != shape.back()))
    refuse("cannot spread shape {} over {}", to_text(x.shape()), to_text(shape));
  const Axes axes = axes_between(1, std::ssize(shape) - (x.cols() == shape.back() ? 1 : 0));
  return trace("broadcast", {x}, {{"axes", axes}, {"shape", shape}});
}

int axis_in(const Shape& shape, int64_t axis) {
  if (axis < -std::ssize(shape) || axis >= std::ssize(shape)) refuse("shape {} has no axis {}", to_text(shape), axis);
  return static_cast<int>(axis < 0 ? axis + std::ssize(shape) : axis);
}

Shape collapsed(Shape shape, const Axes& axes) {
  for (const int64_t axis : axes) shape[axis_in(shape, axis)] = 1;
  return shape;
}

}  // namespace lockstep
