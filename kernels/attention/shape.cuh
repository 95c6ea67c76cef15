// Self-attention's operands, which all its engines share:
// - projected [batch, steps, 3 * width]: each step's queries, keys and values, each with the heads in turn
// - seen [batch], int32: how many of an example's first steps are keys; at least 1
// - steps [batch], int32: the number of steps, for each example, as cuDNN wants it
// - mixed [batch, steps, width]: softmax(query . keys / sqrt(head size)) . values
// - log_sums [batch, heads, steps], float32: the logarithm of each softmax's denominator
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

constexpr int kWidestHead = 1024;

struct AttentionShape {
  DType type;
  int batch, steps, heads, head_size;
  int causal;  // whether a step sees itself and the steps before it; `seen` is then `steps`

  constexpr int width() const { return heads * head_size; }
  constexpr int queries() const { return batch * heads * steps; }
  constexpr Layout projected() const { return {type, batch * steps, 3 * width(), pitch_for(3 * width())}; }
  constexpr Layout mixed() const { return {type, batch * steps, width(), pitch_for(width())}; }
  LOCKSTEP_INLINE float scale() const { return 1 / sqrtf(static_cast<float>(head_size)); }
};

}  // namespace lockstep
