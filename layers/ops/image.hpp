// Operations on images, which inside a graph are [batch, height, width, channels].
// A convolution also takes sequences [batch, steps, channels], as images of one line.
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
// The same along the steps of sequences.
Window window_along(Value sequences, int kernel, int stride, int padding, int dilation);

// [filters, height, width, channels of one group], without the height for sequences
Shape filter_shape(Value image, const Window& window, int filters, int groups);
// The bias may be empty.
Value convolve(Value image, Value weight, Value bias, const Window& window, int groups);

struct TransposedWindow {
  Size2 kernel, stride = 1, padding = 0, dilation = 1;
  Size2 output_padding = 0;  // more pixels at the bottom and the right
};
// The gradient of a convolution's image, as a function of that of its output. So the weight is
// [the image's channels, height, width, the result's channels of one group]. The bias may be empty.
Value convolve_transposed(Value image, Value weight, Value bias, const TransposedWindow& window, int groups);

enum class Interpolation { nearest, bilinear };
Value upsample(Value image, Size2 factor, Interpolation mode);

Value max_pool(Value image, const Window& window);
Value average_pool(Value image, const Window& window);

// The window of one of these operations, from its attributes. Their names start with `prefix`.
Window window_of(const Operation& op, const Shape& image, const std::string& prefix = "");
// An image with a pixel for each place of `window` over `image`.
Spec output_of(const Spec& image, const Window& window, int64_t channels);

}  // namespace lockstep
