// A batch touches few rows of a large embedding. Ranks then exchange what the table's gradient is summed from.
#pragma once

#include <optional>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

struct TouchedRows {
  Buffer table;
  Buffer tokens, gradient;  // of this rank's looked-up rows

  // Empty unless one look-up gives the whole of `table_gradient`, which rules out tied and shared tables.
  static std::optional<TouchedRows> find(Buffer table, Buffer table_gradient);

  // The table's, in floats.
  size_t offset() const { return table.graph().storage(table).place.offset / sizeof(float); }
  // Whether all ranks' rows are fewer bytes on the link than an all-reduce of the table in `type`.
  bool are_smaller(int ranks, DType type) const;
};

}  // namespace lockstep
