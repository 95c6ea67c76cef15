#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/train/job.hpp"

namespace lockstep {

// Reads a job file and opens its data. Each override is `key.key=value`.
Job read_job(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});

// What a run folder says of its model. The job has no data, and starts from the trained weights.
struct TrainedModel {
  Job job;
  Shape example_shape;

  // Refuses input that the model was not trained for.
  void check_input(const Column& input) const;
};
TrainedModel read_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides = {});

}  // namespace lockstep
