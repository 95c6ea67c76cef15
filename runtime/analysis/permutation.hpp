// Ranks features by how much the loss rises when each is shuffled. One set of programs serves them all.
#pragma once

#include "runtime/replica/replica.hpp"
#include "runtime/results/features.hpp"

namespace lockstep {

// False for a stateful model, and if there is only one thing to shuffle, such as an image.
bool has_features_to_rank(const Job& job, const DataSet& set);

// Plans the ranking's programs, so that their kernels start to compile, unless they are those of any evaluation.
void foresee_ranking(Replica& replica, const DataSet& set);

// Collective. With the present weights of a replica that has trained on so many examples, at a small share of that
// cost. Empty if that would leave too few examples. `set` is standardised.
FeatureRanking rank_features(Replica& replica, const DataSet& set, int64_t examples_trained);

// Collective. With the weights that the job starts from and its standardisation, whatever it costs.
FeatureRanking rank_features(const Rank& rank, const Job& job, const DataSet& set);

}  // namespace lockstep
