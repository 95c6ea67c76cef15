// Adds kernels that move elements to a kernel graph. Axes count from 0. None of them leaves a gradient rule.
#pragma once

#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep::emit {

// `x` seen with shape `view`, its axes put in `order`, and the whole seen with `shape`.
Buffer rearrange(Buffer x, const Shape& view, const Shape& order, const Shape& shape);
// `x` itself if it has that shape.
Buffer reshape(Buffer x, const Shape& shape);

// `x` has the rank of `shape`, and is repeated along its axes of size 1.
Buffer repeat(Buffer x, const Shape& shape);

struct Slice {
  int64_t begin, step;
};
// The result has `shape`, which differs from that of `x` along `axis` alone.
Buffer slice(Buffer x, int axis, const Slice& slice, const Shape& shape);
// One or two parts, each at its slice of the result. The rest is 0.
// Floats that lie side by side may have fewer rows than the result; each row is then repeated.
Buffer place(const std::vector<std::pair<Buffer, Slice>>& parts, int axis, const Spec& result);

}  // namespace lockstep::emit
