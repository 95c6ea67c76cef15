#include "layers/ops/reductions.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/core/portable.hpp"
#include "kernels/map/maxima.cuh"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/graph/copies.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// `x` with those of its rows that go into one row of `part` next to each other.
Buffer in_runs(Buffer x, const Shape& part) {
  Shape order(part.size());
  std::iota(order.begin(), order.end(), 0);
  const auto is_kept = [&](int64_t axis) { return part[axis] > 1; };
  Shape moving(order.begin(), order.end() - 1);
  std::erase_if(moving, [&](int64_t axis) { return x.shape()[axis] == 1; });
  if (std::ranges::is_partitioned(moving, is_kept)) return x;
  std::stable_partition(order.begin(), order.end() - 1, is_kept);
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape()[axis]);
  return emit::rearrange(x, x.shape(), order, shape);
}

// First over the columns, then over runs of rows. Both steps give float32.
LoweringRule reduction(Buffer (*of_columns)(Buffer), Buffer (*of_rows)(Buffer, const Shape&)) {
  return [=](Lowering& lower, const Operation& op) -> std::vector<Buffer> {
    const Buffer whole = lower(op["x"]);
    const Shape& shape = op.result().shape();
    const Spec part{DType::f32, collapsed(whole.shape(), op.get<Shape>("axes"))};
    const Buffer x = part.cols() < whole.cols() ? of_columns(whole) : whole;
    if (x != whole && x.rows() == part.rows()) return {emit::reshape(x, shape)};
    return {emit::reshape(of_rows(in_runs(x, part.shape), shape.back() == x.cols() ? shape : part.shape), shape)};
  };
}

Buffer max_of_columns(Buffer x) {
  const Spec result = x.spec().with_cols(1).with_type(DType::f32);
  return x.graph().compute(portable(MaxOfColumns{x.layout(), result.layout()}), {x}, result);
}

Buffer max_of_rows(Buffer x, const Shape& shape) {
  const Spec result{DType::f32, shape};
  return x.graph().compute(portable(MaxOfRows{x.layout(), result.layout()}), {x}, result);
}

std::vector<Buffer> lower_max_of_steps(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer x = lower(op["x"]), lengths = lower(cast(op["lengths"], DType::i32));
  const Buffer y = graph.temporary(op.result().spec());
  const Buffer ties = graph.temporary(y.spec());
  graph.add(portable(MaxOfRows{x.layout(), y.layout(), 1}), {lengths, x}, {y, ties});
  return {with_gradient(x, y, [=, &graph](Buffer dy) {
    return graph.compute(portable(MaxOfRowsGradient{x.layout(), y.layout(), dy.layout()}), {lengths, x, y, ties, dy},
                         x.spec());
  })};
}

std::vector<Buffer> lower_broadcast(Lowering& lower, const Operation& op) {
  const Buffer x = lower(op["x"]);
  const Spec& whole = op.result().spec();
  const Shape part = collapsed(whole.shape, op.get<Shape>("axes"));
  const std::optional<int> repeat = row_repeat(part, whole.shape);
  // A map would take integers through float32.
  if (!repeat || x.type() == DType::i32) return {emit::repeat(emit::reshape(x, part), whole.shape)};
  return {emit::stretched(x.cols() == part.back() ? x : emit::reshape(x, part), whole, *repeat)};
}

}  // namespace

std::optional<int> row_repeat(const Shape& part, const Shape& whole) {
  int axis = static_cast<int>(whole.size()) - 2;
  int64_t repeat = 1;
  for (; axis >= 0 && part[axis] == 1; --axis) repeat *= whole[axis];
  if (axis < 0) return 1;
  while (axis >= 0 && part[axis] == whole[axis]) --axis;
  while (axis >= 0 && part[axis] == 1) --axis;
  return axis < 0 ? std::optional(static_cast<int>(repeat)) : std::nullopt;
}

LoweringRules reduction_rules() {
  return {{"sum", reduction(emit::sum_columns, emit::sum_rows)},
          {"max", reduction(max_of_columns, max_of_rows)},
          {"max_of_steps", lower_max_of_steps},
          {"broadcast", lower_broadcast}};
}

}  // namespace lockstep
