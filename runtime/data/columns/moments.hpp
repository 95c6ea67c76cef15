#pragma once

#include <cstddef>
#include <vector>

namespace lockstep {

// Sums for each feature, taken about its first value, so that a large offset does not cancel the variance.
struct Moments {
  std::vector<double> pivot, count, sum, squares;

  explicit Moments(size_t features) : pivot(features), count(features), sum(features), squares(features) {}

  // `values` is [rows, features, pixels]. What is not finite is passed over, and refused later with its place.
  void add(const double* values, size_t rows, size_t pixels);
};

}  // namespace lockstep
