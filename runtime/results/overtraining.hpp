// Whether a model scores the examples that it was trained on otherwise than others.
#pragma once

#include <vector>

#include "runtime/results/scores.hpp"

namespace lockstep {

// A two-sided Kolmogorov-Smirnov test between the weighted scores that one class gets in two sets.
struct Overtraining {
  size_t tested_class;
  double statistic, p_value;
  double train_size, held_size;  // effective: the square of the summed weights, over the sum of their squares
};

// For each class that has a positive weight in both sets. None for a regression.
std::vector<Overtraining> overtraining_tests(const Scores& train, const Scores& held);

}  // namespace lockstep
