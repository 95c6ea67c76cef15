#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Over the last dimension.
Value softmax(Value logits);
Value log_softmax(Value logits);

struct Score {
  Value terms;   // each term of the loss, times its weight
  Value hits{};  // [..., 1]: the share of the row that is classified right; empty where that means nothing
};

// logits [..., C], classes [..., 1] as int32 or soft labels [..., C], weight [..., 1] in float32
Score softmax_cross_entropy(Value logits, Value target, Value weight);

}  // namespace lockstep
