#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Gives an output the memory of its Tensor::may_overwrite, if nothing reads that later. A temporary can then have two
// writers, which neither fusion nor recomputation expects.
void overwrite_spent_inputs(Graph& graph);

}  // namespace lockstep
