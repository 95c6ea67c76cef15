#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// x [..., C], weight [C], bias [C] -> each row with a mean of 0 and a variance of 1, times the weight, plus the bias
Value normalize_rows(Value x, Value weight, Value bias, float eps);

}  // namespace lockstep
