#pragma once

#include "comm/rank.hpp"

namespace lockstep {

// Collective, before programs are loaded. The root chooses among kernels, as `kept` says if it can; all follow.
Tuning choose_kernels(const Rank& rank, const Tuning& kept);

}  // namespace lockstep
