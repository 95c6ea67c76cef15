#pragma once

#include "runtime/job/job.hpp"

namespace lockstep {

// The keys of a job file's `data` that act on whole sets.
struct Preparation {
  double valid_share = 0, test_share = 0;  // of the training set, held out at random by the job's seed
  bool drop_negative_weights = false;
  bool standardize = false;    // by the training set, unless the job's schema has a scaling already or is inherited
  bool balance = false;        // scales the training and validation weights, so that all classes weigh the same
  bool scales_targets = true;  // whether `standardize` also covers those of a regression
  bool scales_byte_targets = false;  // as the run of format 1 did whose weights the job starts from
  Names new_heads{};                 // whose targets are scaled in spite of `scales_targets`
};

// Changes the job's sets, in the order of those fields, and keeps what it found in the job's schema.
// Returns what the user should know of it.
Names prepare_data(Job& job, const Preparation& preparation);

// The first step alone: moves those shares of the training set to the others. The schema's seed goes before the job's.
void hold_out(Job& job, const Preparation& preparation);

// With inputs and targets as the model knows them.
DataSet standardized(const Schema& schema, DataSet set);

// With the weights that `balance` gives a validation set.
DataSet balanced_for_scoring(const Job& job, const DataSet& set);

}  // namespace lockstep
