#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

struct BatchNormInputs {
  Value x;                               // [batch, ..., C]
  Value weight, bias;                    // [C]
  Value running_mean, running_variance;  // statistics [C], which training updates
  Value lengths{};                       // [batch, 1] for sequences
};

// Normalizes each column: while training by the statistics of the rows that hold data, else by the running ones.
// Other rows become 0. The statistics are those of the global batch if `sync`, else of the rank's share.
Value batch_norm(const BatchNormInputs& inputs, float momentum, float eps, bool sync = true);

}  // namespace lockstep
