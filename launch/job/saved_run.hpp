#pragma once

#include "launch/job/trained_model.hpp"

namespace lockstep {

// A run that was made in C++, before its weights are chosen. Overrides may say how files are read and how batches are
// computed.
TrainedModel read_saved_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides);

}  // namespace lockstep
