#include "runtime/exchange/touched_rows.hpp"

#include "kernels/embedding/embedding.cuh"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {

std::optional<TouchedRows> TouchedRows::find(const Parameter& table, Buffer table_gradient) {
  const Node* sum = table_gradient.graph().producer(table_gradient);
  if (body_of<SumByToken>(sum) == nullptr) return std::nullopt;
  return TouchedRows{&table, (*sum)["tokens"], (*sum)["rows"]};
}

bool TouchedRows::are_smaller(int ranks, DType type) const {
  // An all-reduce moves its bytes twice.
  return ranks * (tokens.spec().bytes() + gradient.spec().bytes()) < 2 * table->stored.with_type(type).bytes() &&
         ranks * gradient.spec().stored_elements() <= kLargestCount;
}

}  // namespace lockstep
