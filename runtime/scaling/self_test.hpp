// Proves a set of ranks: a small built-in job must train on them all as it does on each alone.
#pragma once

#include <string>

#include "comm/rank.hpp"

namespace lockstep {

struct SelfTest {
  // Rounding alone leaves about a hundredth of this.
  static constexpr double kTolerance = 1e-4;

  int steps = 0;
  double first_loss = 0, last_loss = 0, last_loss_alone = 0;
  double difference = 0;  // between the two ways' weights, relative to how far training moved them; the worst rank's
  std::string fault;      // empty if all is well
};

// Collective. Uses up `rank`, whose device goes on alone.
SelfTest run_self_test(Rank& rank);

}  // namespace lockstep
