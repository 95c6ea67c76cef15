#pragma once

#include <functional>

#include "comm/world/abort.hpp"
#include "comm/world/world.hpp"

namespace lockstep {

// Thrown on all ranks to end with `code` when all has been said.
struct QuietExit {
  ExitCode code;
};

// The body of a main(): joins the other ranks, runs `work`, and returns the exit code.
// An error on any rank is printed once and ends them all.
int run_ranks(const std::function<void(const World&)>& work);

}  // namespace lockstep
