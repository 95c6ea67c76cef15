// What the commands that take a run make of their arguments: the trained model, and the data to give it.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/commands.hpp"
#include "launch/job/trained_model.hpp"

namespace lockstep {

// Collective.
TrainedModel run_of(const World& world, const Arguments& arguments);
// The same. Unless the job asks for bf16, scores are the same on every device and in ONNX.
TrainedModel run_in_float32(const World& world, const Arguments& arguments);
std::string weights_used(const TrainedModel& trained);

Source source_of(const TrainedModel& trained, const Arguments& arguments, const Paths& files);
// With their targets.
std::vector<Source> sources_to_score(const TrainedModel& trained, const Arguments& arguments);

void warn_of_unknown_scaling(const World& world, const Job& job, const DataSet& set);

}  // namespace lockstep
