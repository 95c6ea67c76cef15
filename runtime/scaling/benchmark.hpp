#pragma once

#include "runtime/inference/predictor.hpp"
#include "runtime/train/step/plan.hpp"

namespace lockstep {

struct StepSpeed {
  double step_ms, examples_per_s;  // the slowest rank's
  double own_step_ms;              // this rank's, which differs only if nothing joins the ranks
};

// Collective. Times real training steps of a started plan: the median of several rounds, after a warm-up.
StepSpeed time_steps(Plan& plan);

// Collective. The same for prediction, up to the outputs' arrival on the root's host.
StepSpeed time_predictions(const World& world, Predictor& predictor);

// For a job that is only timed: drops its valid and test sets, and the settings that need them.
void leave_out_scoring(Job& job);

}  // namespace lockstep
