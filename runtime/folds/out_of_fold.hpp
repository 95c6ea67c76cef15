// Scores each example with the model that never saw it.
#pragma once

#include <vector>

#include "runtime/folds/folds.hpp"
#include "runtime/inference/metrics.hpp"
#include "runtime/inference/predictions/prediction_file.hpp"

namespace lockstep {

// The figures over the examples of all `parts` together.
Metrics pooled(const Job& job, const std::vector<Metrics>& parts);

// Collective. There is a model for each fold, and `set` has its keys.
Metrics evaluate_out_of_fold(const Rank& rank, const std::vector<Job>& models, const DataSet& set);
// In the order of the set. If it `says_folds`, the file ends with each example's fold.
void predict_out_of_fold(const Rank& rank, const std::vector<Job>& models, const DataSet& set,
                         const PredictionFile& file, bool says_folds);

}  // namespace lockstep
