#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Cuts the forward pass into segments, keeps what passes between them, and runs each again when backward needs it.
// It follows fusion, which decides what is rounded, and so keeps the results bit for bit.
void recompute_activations(Graph& graph);

}  // namespace lockstep
