#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep::emit {

// The gradient of `embedding`: writes to each row of `sums` the sum of those `rows` that have its token.
void sum_by_token(Buffer tokens, Buffer rows, Buffer sums);

}  // namespace lockstep::emit
