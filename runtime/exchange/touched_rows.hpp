// A batch touches few rows of a large embedding. Ranks then exchange what the table's gradient is summed from.
#pragma once

#include <optional>

#include "runtime/compiler/store/parameters.hpp"

namespace lockstep {

struct TouchedRows {
  const Parameter* table;
  Buffer tokens, gradient;  // of this rank's looked-up rows

  // Empty unless one look-up gives the whole of `table_gradient`, which rules out tied and shared tables.
  static std::optional<TouchedRows> find(const Parameter& table, Buffer table_gradient);

  // Whether all ranks' rows are fewer bytes on the link than an all-reduce of the table in `type`.
  bool are_smaller(int ranks, DType type) const;
};

}  // namespace lockstep
