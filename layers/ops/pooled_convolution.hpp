#pragma once

#include "layers/ops/image.hpp"

namespace lockstep {

// The arguments of convolve().
struct Convolution {
  Value image, weight, bias;
  Window window;
  int groups;

  // Its result, with this as its origin.
  Value poolable() const;
};

// As max_pool(). Straight after a convolution, with or without a monotonic activation, it pools first and so adds the
// bias to a fraction of the pixels. On a GPU, a first layer of few channels becomes one kernel each way.
Value fused_max_pool(Value image, const Window& window);

}  // namespace lockstep
