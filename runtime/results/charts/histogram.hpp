#pragma once

#include <vector>

#include "runtime/results/charts/chart.hpp"

namespace lockstep {

// Equal bins from one value to another.
struct Bins {
  double from = 0, to = 1;
  int count = 30;

  // Around all values but far outliers. If they are a few whole numbers, each has a bin.
  static Bins around(std::vector<double> values);
};

class Histogram {
 public:
  explicit Histogram(const Bins& bins) : bins_(bins), sums_(bins.count) {}

  // A value past either end counts in the bin at that end.
  void add(double value, double weight);
  // Of unit area. Empty unless the weights have a positive sum.
  std::vector<Series::Point> outline() const;

 private:
  Bins bins_;
  std::vector<double> sums_;
};

}  // namespace lockstep
