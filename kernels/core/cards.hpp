// Lets a GPU pose as a lesser card, so that one machine can run the kernels and plans of others.
#pragma once

#include <string>

#include "kernels/core/device.hpp"

namespace lockstep {

struct Card {
  std::string name;
  GpuTraits traits;
};

constexpr GpuTraits kA100{80, 108}, kA10{86, 72};

// The card that LOCKSTEP_AS_GPU names, or else `real`. Refuses a card whose kernels `real` could not run.
Card card_to_plan_for(const Card& real);

}  // namespace lockstep
