// For the commands that start ranks themselves.
#pragma once

#include <string>
#include <vector>

#include "launch/cli/commands.hpp"

namespace lockstep {

// Runs this program's `command` (its name and own options) on `ranks` ranks, with the subject, device, overrides and
// hostfile of `arguments`. Standard output goes to the descriptor `output`. Returns the exit code.
int run_under_mpirun(const World& world, const Arguments& arguments, int ranks, const std::vector<std::string>& command,
                     int output);

}  // namespace lockstep
