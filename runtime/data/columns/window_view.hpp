// Runs of a long table's rows as sequences. No row is copied.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

struct Windows {
  std::vector<int> rows;      // series by series, each in the order of time
  std::vector<double> times;  // of those, on one scale for all series
  std::vector<int> starts;    // of each window, as a place in `rows`
  int steps = 0;
  std::vector<int> ahead;  // from a window's last row to each of its targets
};

// From a set with an example for each row. Inputs become [windows, steps, features]. The targets of several horizons
// lie side by side, and the first horizon's row gives the weight.
DataSet as_windows(const DataSet& set, const std::shared_ptr<const Windows>& windows);

// The row in which each window of `input` ends.
std::vector<int> last_rows_of_windows(const Column& input);

// Each row that the windows of `input` cover, once. Null if it holds no windows.
ColumnPtr rows_in_windows(const Column& input);

// The examples of the test, validation and training set, if `input` holds windows. Those shares of the rows are cut off
// the end, and a window that reaches across a cut, also with its target, is in no set.
std::optional<std::array<std::vector<int>, 3>> split_by_time(const Column& input, double test_share,
                                                             double valid_share);

}  // namespace lockstep
