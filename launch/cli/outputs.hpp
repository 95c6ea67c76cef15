#pragma once

#include <string_view>

#include "launch/cli/commands.hpp"

namespace lockstep {

// Refuses a command that would write over its job, that job's data or weights, or a file of a run, by whatever name.
void check_outputs_spare_inputs(std::string_view command, const Arguments& arguments);

}  // namespace lockstep
