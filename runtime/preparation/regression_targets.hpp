#pragma once

#include "runtime/job/job.hpp"

namespace lockstep {

// Fits a regression's targets to what the model's last layer can give. With `standardize` the job's schema gets their
// scaling. Targets far beyond a bounded layer, such as a sigmoid, are refused.
void fit_targets(Job& job, bool standardize);

}  // namespace lockstep
