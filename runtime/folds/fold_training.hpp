// Trains a model for each fold, into one folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/inference/metrics.hpp"
#include "runtime/train/trainer.hpp"

namespace lockstep {

struct FoldJobs {
  std::vector<Job> jobs{};  // each has its fold as its test set
  std::string text{};       // the job of them all, as a file
};

// Collective. Each fold is a run of its own in the folder, and resumes as such. Returns the out-of-fold figures, which
// are whole on the root. Throws Stopped as a Trainer does.
Metrics train_folds(const Rank& rank, const FoldJobs& folds, const TrainerOptions& options);

}  // namespace lockstep
