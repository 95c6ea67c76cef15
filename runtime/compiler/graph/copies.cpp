#include "runtime/compiler/graph/copies.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/reshape/reshape.cuh"
#include "kernels/reshape/strided.cuh"
#include "runtime/compiler/graph/maps.hpp"

namespace lockstep::emit {
namespace {

using Axis = CopyStrided::Axis;

// The faster kernels go through float32, which would round large integers.
bool is_float(DType type) { return type == DType::f32 || type == DType::bf16; }

int rows_after(const Shape& shape, size_t axis) {
  return static_cast<int>(element_count(std::span(shape).subspan(axis + 1, shape.size() - axis - 2)));
}

// How a step along each axis moves through `x`.
std::vector<Axis> axes_of(Buffer x) {
  std::vector<Axis> axes;
  for (size_t axis = 0; axis + 1 < x.shape().size(); ++axis)
    axes.push_back({static_cast<int>(x.shape()[axis]), rows_after(x.shape(), axis), 0});
  axes.push_back({x.cols(), 0, 1});
  return axes;
}

// `axes` are the result's, and `first` is the way to its first element.
Buffer copy_strided(Buffer x, const std::vector<Axis>& axes, const Axis& first = {}) {
  Spec result{x.type(), {}};
  for (const Axis& axis : axes) result.shape.push_back(axis.size);
  std::vector merged{axes.back()};
  for (auto axis = axes.rbegin() + 1; axis != axes.rend(); ++axis) {
    Axis& inner = merged.back();
    if (merged.size() > 1 && axis->rows == int64_t{inner.size} * inner.rows &&
        axis->cols == int64_t{inner.size} * inner.cols) {
      inner.size *= axis->size;
    } else if (axis->size > 1) {
      merged.push_back(*axis);
    }
  }
  if (merged.size() > CopyStrided::kMostAxes)
    refuse("a copy of shape {} is past the limit of {} axes that move apart", to_text(x.shape()),
           CopyStrided::kMostAxes);
  CopyStrided body{x.layout(), result.layout(), first.rows, first.cols, static_cast<int>(merged.size()), {}};
  std::ranges::copy(merged, body.axes);
  return x.graph().compute(portable(body), {x}, result);
}

// The sizes of two runs of axes, if `order` only swaps them and they end the shape.
std::optional<std::pair<int64_t, int64_t>> swapped_runs(const Shape& view, const Shape& order) {
  size_t first = 0;
  while (first < order.size() && order[first] == static_cast<int64_t>(first)) ++first;
  if (first == order.size()) return std::pair(1, 1);
  Shape rotated(order.size());
  std::iota(rotated.begin(), rotated.end(), 0);
  std::rotate(rotated.begin() + static_cast<ptrdiff_t>(first), rotated.begin() + order[first], rotated.end());
  if (rotated != order) return std::nullopt;
  return std::pair(element_count(std::span(view).subspan(first, order[first] - first)),
                   element_count(std::span(view).subspan(order[first])));
}

bool suits_rearrange(Buffer x) { return is_float(x.type()) && element_count(x.shape()) <= kLargestCount; }

}  // namespace

Buffer rearrange(Buffer x, const Shape& view, const Shape& order, const Shape& shape) {
  const Spec result{x.type(), shape};
  if (const auto runs = swapped_runs(view, order); runs && suits_rearrange(x)) {
    const Rearrange body{x.layout(), result.layout(), static_cast<int>(runs->first), static_cast<int>(runs->second)};
    return x.graph().compute(portable(body), {x}, result);
  }
  if (std::ranges::is_sorted(order))
    return x.graph().compute(portable(CopyInOrder{x.layout(), result.layout()}), {x}, result);
  const Buffer seen = reshape(x, view);
  const std::vector<Axis> own = axes_of(seen);
  std::vector<Axis> axes;
  for (const int64_t axis : order) axes.push_back(own[axis]);
  return reshape(copy_strided(seen, axes), shape);
}

Buffer reshape(Buffer x, const Shape& shape) {
  return x.shape() == shape ? x : rearrange(x, {element_count(shape)}, {0}, shape);
}

Buffer repeat(Buffer x, const Shape& shape) {
  std::vector<Axis> axes = axes_of(x);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].size == 1) axes[axis] = {static_cast<int>(shape[axis]), 0, 0};
  }
  return copy_strided(x, axes);
}

Buffer slice(Buffer x, int axis, const Slice& slice, const Shape& shape) {
  const auto begin = static_cast<int>(slice.begin), step = static_cast<int>(shape[axis] == 1 ? 1 : slice.step);
  if (axis + 1 == std::ssize(shape) && step == 1 && is_float(x.type())) {
    const Spec result{x.type(), shape};
    return x.graph().compute(portable(PlaceColumns{result.layout(), 1, {{x.layout(), -begin}}}), {x}, result);
  }
  std::vector<Axis> axes = axes_of(x);
  const Axis whole = axes[axis];
  axes[axis] = {static_cast<int>(shape[axis]), step * whole.rows, step * whole.cols};
  return copy_strided(x, axes, {1, begin * whole.rows, begin * whole.cols});
}

Buffer place(const std::vector<std::pair<Buffer, Slice>>& parts, int axis, const Spec& result) {
  KernelGraph& graph = parts.front().first.graph();
  const auto count = static_cast<int>(parts.size());
  const bool along_columns = axis + 1 == std::ssize(result.shape);
  std::vector<Buffer> inputs;
  if (along_columns && is_float(result.type) && parts.front().second.step == 1) {
    PlaceColumns body{result.layout(), count, {}};
    for (const auto& [part, slice] : parts) {
      body.sources[inputs.size()] = {part.layout(), static_cast<int>(slice.begin), result.rows() / part.rows()};
      inputs.push_back(part);
    }
    return graph.compute(portable(body), inputs, result);
  }
  PlaceSlices body{result.layout(),
                   static_cast<int>(result.shape[axis]),
                   along_columns ? 0 : rows_after(result.shape, axis),
                   count,
                   {}};
  for (const auto& [part, slice] : parts) {
    inputs.push_back(cast(part, result.type));
    body.sources[inputs.size() - 1] = {inputs.back().layout(), static_cast<int>(slice.begin),
                                       static_cast<int>(slice.step), static_cast<int>(part.shape()[axis])};
  }
  return graph.compute(portable(body), inputs, result);
}

}  // namespace lockstep::emit
