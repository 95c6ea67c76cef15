#pragma once

#include "kernels/convolution/window.cuh"
#include "layers/graph/graph.hpp"

namespace lockstep {

// An image with a pixel for each place of `window` over `image`.
Spec output_of(Value image, const Window& window, int64_t channels);

}  // namespace lockstep
