// Standardisation: (x - mean) / deviation for each feature, or each channel of an image.
#pragma once

#include <vector>

#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

// Its functions take a set without names.
struct Standardization {
  std::vector<double> mean{}, deviation{};  // empty to leave values as they are

  explicit operator bool() const { return !mean.empty(); }
  bool operator==(const Standardization&) const = default;

  // Every valid step of every example counts once, unless the example's weight is 0.
  // A constant feature's deviation is 1. Of many image files, only an evenly spread sample counts.
  static Standardization of(const DataSet& whole);

  // The same for targets of so many `features`. Those `at_each_step` are padded as their input is.
  static Standardization of_targets(const DataSet& set, int64_t features, bool at_each_step);

  // Whether float32 would blur the raw values of some feature by a thousandth of their spread, as it does time stamps.
  bool outgrows_float32() const;

  // In float64, before anything is rounded. A set that is standardised already stays as it is.
  DataSet apply(DataSet set) const;
  DataSet apply_to_targets(DataSet set) const;
  // The column that `apply` made `column` from, and by which scaling; else `column` itself, and none.
  static std::pair<ColumnPtr, Standardization> undo(const ColumnPtr& column);
};

}  // namespace lockstep
