#pragma once

#include "kernels/core/spec.hpp"

namespace lockstep {

// How image files become examples of one shape.
struct ImageOptions {
  int channels = 0;  // 1 or 3; by default 3
  Shape size{};      // [H, W], cut from the centre; by default that of the training images
  Shape resize{};    // before the cut: [the shorter side] or [H, W]; by default just enough to cover `size`
  Shape trained{};   // [C, H, W] of a training set that is not read again
  int bits = 0;      // 8 or 16; by default as a sample of the files has them
};

}  // namespace lockstep
