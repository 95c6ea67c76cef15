// A job to train.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/job/yaml/data_keys.hpp"
#include "runtime/folds/fold_training.hpp"

namespace lockstep {

// Collective. Reads a job file and opens its data, once per host. Each override is `key.key=value`.
// If the folder `run` holds a run to resume, the job keeps the meaning that it had when that began.
Job read_job(const World& world, const std::filesystem::path& file, const std::vector<std::string>& overrides = {},
             const std::filesystem::path& run = {});
// The same for this process alone.
Job read_job(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});
// Collective. For a file that may have folds: the job of each, or else its one job.
FoldJobs read_jobs(const World& world, const std::filesystem::path& file,
                   const std::vector<std::string>& overrides = {}, const std::filesystem::path& run = {});

}  // namespace lockstep
