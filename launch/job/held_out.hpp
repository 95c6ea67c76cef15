// Keeps what a job is scored on apart from what it is trained on.
#pragma once

#include "launch/job/yaml/data_keys.hpp"

namespace lockstep {

// Takes the files of `valid` and `test` out of the training set. Returns what the user should know of it.
Names leave_out_scored_files(DataKeys& data);

// Moves the job's fold, or its shares, out of the training set.
void hold_out_sets(Job& job, const DataKeys& data);

// Tells the rows of a held-out set from any others. Empty for an absent set.
std::string fingerprint_of(const DataSet& set);

// Refuses the set `name`, cut again from the training files, unless it has the rows that the run in `folder` held out.
void check_same_rows(const std::filesystem::path& folder, const Job& job, const DataSet& set, const std::string& name);

}  // namespace lockstep
