#pragma once

#include "layers/graph/graph.hpp"
#include "runtime/compiler/store/parameters.hpp"

namespace lockstep {

// Whether `tensor` is a parameter or a statistic that train.freeze names.
bool is_frozen(Value tensor, const Parameters& store);

// Whether a batch_norm uses its running statistics in training too: if they are frozen, or both its weight and bias.
inline bool has_frozen_statistics(const Operation& norm, const Parameters& store) {
  const auto frozen = [&](const char* operand) { return is_frozen(norm[operand], store); };
  return frozen("running_mean") || frozen("running_variance") || (frozen("weight") && frozen("bias"));
}

}  // namespace lockstep
