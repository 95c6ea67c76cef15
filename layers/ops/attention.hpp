#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// projected [batch, steps, 3 * width], lengths [batch, 1] -> [batch, steps, width]
// A row of `projected` has a step's queries, keys and values. A valid step sees the valid steps, or if `causal` those
// up to itself. Padded steps must be finite, and stay so.
Value attend(Value projected, Value lengths, int heads, bool causal);

}  // namespace lockstep
