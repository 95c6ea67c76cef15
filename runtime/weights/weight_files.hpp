// Finding and reading a model's weights: in a safetensors file, a checkpoint or a run folder.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/formats/models/safetensors.hpp"

namespace lockstep {

// Whether the folder holds a run's weights or checkpoints.
bool has_begun(const std::filesystem::path& run);

// The final weights of a run, or the folder of its checkpoints while it has not ended. Refuses a run that has neither.
std::filesystem::path last_weights_of(const std::filesystem::path& run);

// The folder that `weights` would belong to, going by the names that a run gives its files.
std::optional<std::filesystem::path> run_around(const std::filesystem::path& weights);

// Refuses `tensors` unless they have usable values for `parameter`. `file` says where they come from.
void check_holds(const NamedTensors& tensors, const Parameter& parameter, const std::string& file);

// Exactly the model's tensors, under its names. Of a folder, those of its newest checkpoint. Those that are to be
// `fresh` are left out, so the file may lack them or have them in another shape.
NamedTensors read_weights(const std::filesystem::path& path, const Parameters& parameters, const Patterns& fresh = {});

}  // namespace lockstep
