#pragma once

#include <filesystem>

#include "comm/rank.hpp"
#include "runtime/train/job.hpp"

namespace lockstep {

// Collective. Trains `job` and leaves its weights and metrics in `folder`, which only the root touches.
void train(const Rank& rank, const Job& job, const std::filesystem::path& folder);

}  // namespace lockstep
