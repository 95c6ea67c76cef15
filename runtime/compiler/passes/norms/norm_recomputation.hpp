#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// On a GPU, computes some of a ResNet's large activations again in the backward pass instead of keeping them.
// For a graph whose norms are fused with each other, but not yet with convolutions.
void recompute_around_norms(KernelGraph& graph);

}  // namespace lockstep
