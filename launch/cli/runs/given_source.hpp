// --input, --key, --target, --weight and --length as the source of a set.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/commands.hpp"
#include "launch/job/trained_model.hpp"

namespace lockstep {

// `inputs` are words of --input. What the arguments do not say is where training had it.
Source source_of(const TrainedModel& trained, const Arguments& arguments, const std::vector<std::string>& inputs);
// With their targets.
std::vector<Source> sources_to_score(const TrainedModel& trained, const Arguments& arguments);

// Whether any option says what is where in the files of --input.
bool names_roles(const Arguments& arguments);

}  // namespace lockstep
