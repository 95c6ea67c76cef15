#pragma once

#include <memory>

#include "kernels/attention/shape.cuh"
#include "kernels/core/routine.hpp"

namespace lockstep {

// Forward: projected, seen, steps -> mixed, log_sums
// Backward: projected, seen, steps, mixed, log_sums, mixed's gradient -> projected's gradient
struct AttentionProblem {
  AttentionShape shape{};
  bool is_backward = false;
};

// With the fastest engine that the shape and the GPU allow.
std::shared_ptr<const Routine> attention_routine(const AttentionProblem& problem, const GpuTraits& gpu);

}  // namespace lockstep
