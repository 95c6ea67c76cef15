// Operations on images, which inside a graph are [batch, height, width, channels].
#pragma once

#include "kernels/math/window.cuh"
#include "layers/graph/graph.hpp"

namespace lockstep {

struct Size2 {
  int height = 0, width = 0;

  Size2() = default;
  Size2(int both) : height(both), width(both) {}
  Size2(int rows, int cols) : height(rows), width(cols) {}
  bool operator==(const Size2&) const = default;
};

// Refuses a value that is no image, and a window that does not fit it.
Window window_over(Value image, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation = 1);

// [filters, height, width, channels of one group]
Shape filter_shape(Value image, const Window& window, int filters, int groups);
// The bias may be empty.
Value convolve(Value image, Value weight, Value bias, const Window& window, int groups);

Value max_pool(Value image, const Window& window);
Value average_pool(Value image, const Window& window);

// The window of one of these operations, from its attributes. Their names start with `prefix`.
Window window_of(const Operation& op, const Shape& image, const std::string& prefix = "");
// An image with a pixel for each place of `window` over `image`.
Spec output_of(const Spec& image, const Window& window, int64_t channels);

}  // namespace lockstep
