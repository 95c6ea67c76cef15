// Operations that move elements without changing them. An axis of -1 is the last.
#pragma once

#include <vector>

#include "layers/ops/reductions.hpp"

namespace lockstep {

Value reshape(Value x, const Shape& shape);

// Axis i of the result is axis order[i] of `x`.
Value permute(Value x, const Axes& order);
// Swaps two axes.
Value transpose(Value x, int first = -2, int second = -1);

// Every `step`-th element along `axis`, from `begin` up to `end`.
Value slice(Value x, int axis, int64_t begin, int64_t end, int64_t step = 1);
// Adds zeros along `axis`.
Value pad(Value x, int axis, int64_t before, int64_t after);
Value concatenate(const std::vector<Value>& parts, int axis);

// An image [batch, height, width, channels] in PyTorch's element order, as a tensor of `shape`.
Value channels_first(Value image, const Shape& shape);
Value slice_columns(Value x, int first, int count);
Value concatenate_columns(Value left, Value right);

// 0, 1, 2 and so on.
Axes in_order(int rank);
// For an order of axes that count from 0.
Shape permuted(const Shape& shape, const Axes& order);
Axes inverse_of(const Axes& order);

}  // namespace lockstep
