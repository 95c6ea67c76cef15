// Checks that turn bad data into a message before training starts.
#pragma once

#include <limits>
#include <string>

#include "runtime/data/columns/data_set.hpp"
#include "runtime/formats/bytes/checksum.hpp"

namespace lockstep {

// The values that a column may hold. Padding past a sequence's length is exempt.
struct ValueRule {
  std::string expected = "a finite number";
  float least = std::numeric_limits<float>::lowest(), greatest = std::numeric_limits<float>::max();
  bool whole = false;
  bool per_step = false;  // whether the column's second dimension is the sequence's steps
  float exempt = std::numeric_limits<float>::quiet_NaN();  // a value that is allowed besides

  static ValueRule index_below(int bound, const std::string& what);
};

// All columns have one number of examples, and lengths one value for each.
void check_structure(const DataSet& set);

// Checks the `values` of the column's examples from `first` on. With `lengths`, only so many steps of each.
void check_examples(const Column& column, const ValueRule& rule, int64_t first, std::span<const float> values,
                    std::span<const float> lengths);

// Checks part `part` of `parts`, so that ranks can share the work. Returns the part's checksum.
Checksum check_values(const Column& column, const ValueRule& rule, const Column* lengths, int part, int parts);

// Of a whole column, or of evenly spread runs of a large one.
Checksum sample_checksum(const Column& column);

}  // namespace lockstep
