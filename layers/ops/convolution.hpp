#pragma once

#include "layers/ops/window.hpp"

namespace lockstep {

// The shape that convolve() wants its weight in. The elements are always ordered [filters, height, width, channels].
Shape filter_shape(Value image, const Window& window, int filters, int groups);
Value convolve(Value image, Value weight, Value bias, const Window& window, int groups);

}  // namespace lockstep
