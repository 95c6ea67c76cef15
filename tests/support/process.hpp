// Runs the built programs as a user would. They are found relative to the test program.
#pragma once

#include <string>
#include <vector>

#include "tests/support/backend.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {

struct Outcome {
  int code;  // 124 if the program hung
  std::string out, err;
};

struct Launch {
  int ranks = 1;  // more than one run under mpirun
  Backend backend = kCpu;
};

// `words` starts with a path below the build folder. The program runs in `folder`, and sees GPUs only if the
// back end is one.
Outcome run_program(const Scratch& folder, const std::vector<std::string>& words, const Launch& launch = {});

// The lockstep program, with the back end's --device.
Outcome run_lockstep(const Scratch& folder, std::vector<std::string> words, const Launch& launch = {});

testing::AssertionResult succeeded(const Outcome& outcome);
// Ended with `code` and exactly one error message, which holds all of `parts`.
testing::AssertionResult failed_once(const Outcome& outcome, int code, const std::vector<std::string>& parts);

}  // namespace lockstep::test
