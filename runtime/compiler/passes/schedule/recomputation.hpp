#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// If the target recomputes: cuts the forward pass into segments, keeps what passes between them, and runs each again
// when backward needs it. It follows fusion, which decides what is rounded, and so keeps the results bit for bit.
void recompute_activations(KernelGraph& graph);

}  // namespace lockstep
