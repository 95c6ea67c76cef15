#pragma once

#include "layers/graph/graph.hpp"
#include "layers/model/peers.hpp"

namespace lockstep {

struct BatchNormInputs {
  Value x;                               // [batch, ..., C]
  Value weight, bias;                    // [C]
  Value running_mean, running_variance;  // [C], persistent; training updates them in place
  Value cursor;                          // says which slots are filled
  Value lengths{};                       // [batch, 1] for sequences
};

// Normalizes each column: while training by the statistics of the rows that hold data on all `peers`, else by the
// running ones. Other rows become 0.
Value batch_norm(const BatchNormInputs& inputs, float momentum, float eps, const Peers& peers);

}  // namespace lockstep
