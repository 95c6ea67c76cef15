// What a run's folder says of its settings and its results. It needs neither the data nor a device.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/formats/models/checkpoint.hpp"
#include "runtime/formats/models/event_file.hpp"

namespace lockstep {

struct RunSummary {
  bool is_finished = false;
  int64_t steps = 0;           // as far as they were logged
  std::string watched_metric;  // empty if it is not known
  // The last training loss; where the best validation came, and its figures; and those of the test set.
  NamedValues results;
  Facts settings;  // those in which the runs differ, such as optimizer.lr and model.0.units
};

// The settings come from the job files. If one run was made in C++, they come from each run's newest checkpoint, so
// that all have the same names. Refuses a folder that holds no run.
std::vector<RunSummary> summaries_of(const std::vector<std::filesystem::path>& runs);

}  // namespace lockstep
