// What the results say of a model's inputs.
#pragma once

#include <string>
#include <vector>

namespace lockstep {

// By how much the loss rises when a feature, or a whole input, is shuffled among the examples.
struct FeatureRank {
  std::string name;
  double rise = 0;
  std::vector<double> by_head{};  // if they have names
};

struct FeatureRanking {
  std::vector<FeatureRank> features{};  // the greatest rise first
  double loss = 0;                      // with nothing shuffled
  int examples = 0, repeats = 0;
};

struct FeatureValues {
  std::string name;
  std::vector<std::string> categories{};  // if any, the values are indices of these, or NaN
  std::vector<double> values{};           // in the user's units
};

// Some examples of one input: a row for each, or for each valid step.
struct InputSample {
  std::vector<FeatureValues> features{};
  std::vector<float> weights{};
  std::vector<size_t> labels{};  // a class of `head` for each row, or none
  size_t head = 0;
};

}  // namespace lockstep
