#pragma once

#include <cmath>
#include <cstdint>

namespace lockstep {

// How a parameter's first values are drawn.
struct Initializer {
  enum class Kind { uniform, normal };
  Kind kind = Kind::uniform;
  float scale = 0;  // the bound, or the deviation
  // Elements from `fixed_begin` up to `fixed_end` take `fixed_value` instead.
  int64_t fixed_begin = 0, fixed_end = 0;
  float fixed_value = 0;

  static Initializer uniform(float bound) { return {Kind::uniform, bound}; }
  static Initializer normal(float deviation) { return {Kind::normal, deviation}; }
  // For `count` elements. A job's `train.init: {uniform: ...}` leaves them so.
  static Initializer constant(float value, int64_t count) { return {Kind::uniform, 1, 0, count, value}; }
  // PyTorch's default for a layer whose outputs each see `inputs` values.
  static Initializer for_fan_in(int64_t inputs) { return uniform(1 / std::sqrt(static_cast<float>(inputs))); }

  bool operator==(const Initializer&) const = default;
};

}  // namespace lockstep
