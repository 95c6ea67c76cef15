// When a step's gradients are ready and what its update costs: estimated for the schedule, measured for projections.
#pragma once

#include "comm/buckets/schedule.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/compiler/store/parameters.hpp"

namespace lockstep {

// From the arithmetic and the bytes of each node of `graph`, which ends with the backward pass.
StepCosts estimate_costs(const KernelGraph& graph, const Parameters& parameters, const Region& gradients, int moments);

// From a run of `program`, which has no collectives and ends a step that takes `step_seconds` without clocks.
// That run is no part of the training.
StepCosts measure_costs(Program& program, double step_seconds, const Parameters& parameters, const Region& gradients);

}  // namespace lockstep
