// Whether two jobs are the same: that of a checkpoint and this one, or those of two ranks.
#pragma once

#include "runtime/train/step/plan.hpp"

namespace lockstep {

// Collective. What may not change when a run resumes. It depends on neither the ranks, the device nor any path.
// It is all UTF-8, as a checkpoint needs.
Facts identity_of(Plan& plan);

// A run that began from a file needs neither it nor its key again. `identity` then takes that fact from `saved`.
void keep_initialization(Facts& identity, const Facts& saved);

// A checkpoint says nothing of the keys that came after its version, and so had their defaults.
void add_later_defaults(Facts& saved);

// Such as "train.batch is 64 here, but 32 there", or empty. A fact that only one side knows is no difference, so
// that a later version may add some.
std::string differences(const Facts& here, const Facts& other, const std::string& there);

// Collective. Refuses ranks that differ in their job, their data or their collectives.
void check_ranks_agree(Plan& plan);

}  // namespace lockstep
