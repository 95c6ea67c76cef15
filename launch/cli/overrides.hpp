#pragma once

#include <string>

#include "launch/cli/commands.hpp"

namespace lockstep {

// Refuses a --set of a key that `command` never looks at.
void refuse_idle_overrides(const std::string& command, const Arguments& arguments);

// The same for the keys that a run's data.fitted has settled.
void refuse_settled_overrides(const Arguments& arguments);

// For a run whose folds follow from the inputs' values, and that was `trained` with that treatment of gaps.
void refuse_overrides_of_inputs(const Arguments& arguments, const Missing& trained);

}  // namespace lockstep
