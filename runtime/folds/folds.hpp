// Cross-validation: which fold an example belongs to, and the sets of one fold's model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/job/job.hpp"

namespace lockstep {

constexpr int kMostFolds = 100;

// data.folds
struct Folds {
  int count = 0;
  std::string by{};           // a column or an array; empty for a hash of the inputs
  std::optional<int> only{};  // in the job of one fold's model

  explicit operator bool() const { return count > 0; }
  bool operator==(const Folds&) const = default;

  // `set`, whose inputs must be as they were read, with a key for each example in its `fold`.
  DataSet with_keys(DataSet set) const;
  // The examples of each fold, in order, for a set that has its keys.
  std::vector<std::vector<int>> examples_of(const DataSet& set) const;
  // Makes the fold `only` the job's test set, and takes it out of the training and validation sets. Then moves that
  // share of the training set to the validation set. Examples with one key stay together.
  void hold_out(Job& job, double valid_share) const;
};

}  // namespace lockstep
