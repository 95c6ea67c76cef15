#pragma once

#include "kernels/core/spec.hpp"

namespace lockstep {

// What each example is like, in the batches that a program makes as it goes.
struct BatchShape {
  Shape input{};             // [features], [steps, features], [steps] of tokens, or [channels, height, width]
  Shape target{};            // empty for one number, such as a class
  bool has_weights = false;  // whether a batch may have a `weight`
  bool has_lengths = false;  // whether a batch may have a `length`, and fewer steps
};

}  // namespace lockstep
