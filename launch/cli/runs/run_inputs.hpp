// What the commands that take a run make of their arguments: the trained model, and the data to give it.
#pragma once

#include <cstdio>
#include <string>

#include "launch/cli/runs/given_source.hpp"

namespace lockstep {

// Collective.
TrainedModel run_of(const World& world, const Arguments& arguments);
// The same. Unless the job asks for bf16, scores are the same on every device and in ONNX.
TrainedModel run_in_float32(const World& world, const Arguments& arguments);
std::string weights_used(const TrainedModel& trained);
void say_weights(const World& world, const TrainedModel& trained, std::FILE* stream = stdout);

void warn_of_unknown_scaling(const World& world, const Job& job, const DataSet& set);

}  // namespace lockstep
