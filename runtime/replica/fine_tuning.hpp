// What a job says about single tensors: train.freeze, train.fresh, train.ema and the optimizer's groups.
#pragma once

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

StoreRules store_rules_of(const Job& job);

// Whether train.fresh names the model's last matrix, so that what its outputs meant before no longer holds.
bool has_fresh_head(const Job& job, const Shape& example);

// Once the model is traced for training. Refuses a pattern that matches nothing, and a model with nothing to train.
void check_fine_tuning(const Job& job, const Parameters& parameters);

}  // namespace lockstep
