#pragma once

#include "runtime/run_folder/run_folder.hpp"
#include "runtime/train/step/plan.hpp"

namespace lockstep {

// Collective. Lets the kernels that only the report needs compile beside the others, instead of after the last step.
void foresee_report(Replica& replica);

// Collective. Scores the validation set and a sample of the training set, ranks the features, and has the root, which
// has the folder, write report.html. The plan cannot train afterwards.
void write_report(Plan& plan, RunFolder* folder, int steps_done);

}  // namespace lockstep
