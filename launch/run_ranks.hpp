#pragma once

#include <functional>

#include "comm/world.hpp"

namespace lockstep {

enum ExitCode { kDone = 0, kFailure = 1, kBadInput = 2 };

// The body of a main(): joins the other ranks, runs `work`, and returns the exit code.
// An error on any rank is printed once and ends them all.
int run_ranks(const std::function<void(const World&)>& work);

}  // namespace lockstep
