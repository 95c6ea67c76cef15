// Reductions along axes, and broadcasting, which is their gradient. An axis of -1 is the last.
#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

using Axes = Shape;

// All give float32. Without `keep_axes` the axes are dropped; if none is left, the shape is [1].
Value sum(Value x, const Axes& axes, bool keep_axes = false);
Value mean(Value x, const Axes& axes, bool keep_axes = false);
// Elements that tie share the gradient evenly.
Value max(Value x, const Axes& axes, bool keep_axes = false);
Value min(Value x, const Axes& axes, bool keep_axes = false);

// [batch, ..., C] -> [batch, C]
Value sum_per_example(Value x);
// [batch, steps, C], lengths [batch, 1] -> [batch, C]: the max() of the valid steps, or 0 if there are none
Value max_of_steps(Value x, Value lengths);
// [..., C] -> [C]
Value sum_all_rows(Value x);
// [..., C] -> [..., 1]
Value sum_columns(Value x);

// As in NumPy: shapes line up at their last axes, and an axis of size 1 is repeated.
Shape broadcast_shapes(const Shape& a, const Shape& b);
Value broadcast_to(Value x, const Shape& shape);
// Undoes that, by summing.
Value sum_to(Value x, const Shape& shape);
// [batch, C] or [batch, 1] -> [batch, ..., C]: each example's row, repeated.
Value spread(Value x, const Shape& shape);

// `axis` as counted from 0. Refuses one that `shape` lacks.
int axis_in(const Shape& shape, int64_t axis);
// `shape` with a size of 1 along `axes`.
Shape collapsed(Shape shape, const Axes& axes);

}  // namespace lockstep
