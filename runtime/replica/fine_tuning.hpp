// What a job says about single tensors: train.freeze, train.fresh, train.ema and the optimizer's groups.
#pragma once

#include <set>
#include <string>

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

StoreRules store_rules_of(const Job& job);

// Where train.fresh renews the model, what its inputs or outputs meant before no longer holds.
struct FreshEnds {
  std::set<std::string> inputs;  // whose first matrix is new, with all tensors before that
  std::set<std::string> heads;   // whose last matrix is
};
FreshEnds fresh_ends(const Job& job, const DataSet& example);

// Once the model is traced for training. Refuses a pattern that matches nothing, and a model with nothing to train.
void check_fine_tuning(const Job& job, const Parameters& parameters);

}  // namespace lockstep
