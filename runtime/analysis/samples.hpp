// Parts of a set that are small enough to study, and the features of its inputs.
#pragma once

#include <string>
#include <vector>

#include "runtime/job/job.hpp"
#include "runtime/results/features.hpp"
#include "runtime/results/head_section.hpp"

namespace lockstep {

// The same examples each time. They are spread over the whole set, which may be sorted by class.
DataSet sample_of(const DataSet& set, int64_t count);

// A column of the user's, among the numbers of one example or step. A category takes one for each of its values.
struct InputFeature {
  std::string name;
  int first = 0, count = 1;
  Names categories{};
};
// None for images and tokens.
std::vector<InputFeature> features_of(const Job& job, const DataSet& set, const std::string& input);

// Of an input that is seen as [examples * steps, features]: the rows that are no padding.
std::vector<int64_t> valid_rows(const DataSet& part, int examples, int64_t steps);

// The values of a few features in sample_of(job.train, count), whose scores the `heads` have: those that rank highest,
// or else the first.
std::vector<InputSample> input_samples(const Job& job, int64_t count, const std::vector<HeadScores>& heads,
                                       const FeatureRanking& ranking);

}  // namespace lockstep
