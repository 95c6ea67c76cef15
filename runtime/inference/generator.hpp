#pragma once

#include <string>

#include "comm/rank.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

struct Sampling {
  std::string prompt;
  int tokens = 200;
  float temperature = 1;
  unsigned seed = 0;
};

// Collective. The prompt and its continuation, from the weights that `job` starts from. A stateful model remembers
// the whole text; any other sees the last `context` tokens, as it did in training.
std::string generate(const Rank& rank, const Job& job, int context, const Sampling& sampling);

}  // namespace lockstep
