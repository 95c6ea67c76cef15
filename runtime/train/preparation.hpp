#pragma once

#include "runtime/train/job.hpp"

namespace lockstep {

// The keys of a job file's `data` that act on whole sets.
struct Preparation {
  double valid_share = 0, test_share = 0;  // of the training set, held out at random by the job's seed
  bool drop_negative_weights = false;
  bool standardize = false;  // by the training set, unless the job's schema has a scaling already
  bool balance = false;      // scales the training weights, so that all classes weigh the same
};

// Changes the job's sets, in the order of those fields, and keeps the scaling in its schema.
// Returns what the user should know of it.
Names prepare_data(Job& job, const Preparation& preparation);

}  // namespace lockstep
