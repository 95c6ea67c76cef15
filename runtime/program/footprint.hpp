// Rewrites that lower a step's peak memory and keep its results bit for bit. They follow fusion, which decides what is
// rounded.
#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Cuts the forward pass into segments, keeps what passes between them, and runs each again when backward needs it.
void recompute_activations(Graph& graph);

// Gives an output the memory of its Tensor::may_overwrite, if nothing reads that later. It must come last.
void overwrite_spent_inputs(Graph& graph);

}  // namespace lockstep
