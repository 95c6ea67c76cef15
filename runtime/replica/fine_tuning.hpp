// What a job says about single tensors: train.freeze, train.fresh, train.ema and the optimizer's groups.
#pragma once

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

StoreRules store_rules_of(const Job& job);

// Where train.fresh renews the model, what its inputs or outputs meant before no longer holds.
struct FreshEnds {
  bool stem = false;  // its first matrix, and all tensors before that
  bool head = false;  // its last matrix
};
FreshEnds fresh_ends(const Job& job, const Shape& example);

// Once the model is traced for training. Refuses a pattern that matches nothing, and a model with nothing to train.
void check_fine_tuning(const Job& job, const Parameters& parameters);

}  // namespace lockstep
