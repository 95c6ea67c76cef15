#pragma once

#include "runtime/preparation/head_data.hpp"

namespace lockstep {

// Fits a regression's targets to what the model's last layer can give. With `standardize` the head's schema gets their
// scaling. Targets far beyond a bounded layer, such as a sigmoid, are refused.
void fit_targets(const HeadData& head, bool standardize);

}  // namespace lockstep
