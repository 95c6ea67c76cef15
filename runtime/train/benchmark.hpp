#pragma once

#include "runtime/train/plan.hpp"

namespace lockstep {

struct StepSpeed {
  double step_ms, examples_per_s;
};

// Collective. Times real training steps of a started plan: the median of several rounds, after a warm-up.
StepSpeed time_steps(Plan& plan);

}  // namespace lockstep
