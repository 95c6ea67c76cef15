#pragma once

#include <string>
#include <vector>

#include "kernels/core/spec.hpp"

namespace lockstep {

// These two have the meanings of the fields of BatchShape.
struct InputShape {
  std::string name;
  Shape shape{};
  bool has_lengths = false;
};

struct TargetShape {
  std::string name;  // of its head
  Shape shape{};
  bool has_weights = false;  // of its own, in place of the batch's
  Shape weight{};
};

// What each example is like, in the batches that a program makes as it goes.
struct BatchShape {
  Shape input{};                       // [features], [steps, features], [steps] of tokens, or [channels, height, width]
  Shape target{};                      // empty for one number, such as a class
  bool has_weights = false;            // whether a batch may have a `weight`
  bool has_lengths = false;            // whether a batch may have a `length`, and fewer steps
  Shape weight{};                      // empty for one number; [steps] for a weight at each step
  std::vector<InputShape> inputs{};    // in place of `input` and `has_lengths`
  std::vector<TargetShape> targets{};  // in place of `target`
};

}  // namespace lockstep
