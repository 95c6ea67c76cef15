// Norms whose statistics are those of one example.
#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// x [..., C], weight [C], bias [C] -> each row with a mean of 0 and a variance of 1, times the weight, plus the bias
Value normalize_rows(Value x, Value weight, Value bias, float eps);

// x [..., C], weight [C] -> each row with a mean square of 1, times the weight
Value rms_norm(Value x, Value weight, float eps);

struct GroupNormInputs {
  Value x;             // [batch, ..., C]
  Value weight, bias;  // [C]
  Value lengths{};     // [batch, 1] for sequences
};
// Normalizes each example's `groups` runs of columns, over all its valid rows. Other rows become 0.
Value group_norm(const GroupNormInputs& inputs, int groups, float eps);

}  // namespace lockstep
