// One reader for each top-level key of a job file.
#pragma once

#include "launch/job/section.hpp"
#include "runtime/train/job.hpp"

namespace lockstep {

// Opens the sets' files.
void read_data(const Entry& entry, Job& job);
Layer read_model(const Entry& entry);
Loss read_loss(const Entry& entry);
Optimizer read_optimizer(const Entry& entry);
Schedule read_schedule(const Entry& entry);
TrainSettings read_settings(const Entry& entry);

Shape read_shape(const Entry& entry);

}  // namespace lockstep
