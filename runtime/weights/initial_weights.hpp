// The weights that a job starts from. Nothing here communicates or touches a device.
#pragma once

#include <filesystem>

#include "runtime/job/job.hpp"
#include "runtime/weights/host_weights.hpp"

namespace lockstep {

// For training: those of train.init, less train.fresh. All others are drawn.
HostWeights initial_weights(const Parameters& parameters, const TrainSettings& settings);

// Exactly those of a file of weights, a checkpoint or a run.
HostWeights stored_weights(const Parameters& parameters, const std::filesystem::path& path);

}  // namespace lockstep
