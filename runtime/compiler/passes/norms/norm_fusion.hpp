#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

bool has_batch_norms(const KernelGraph& graph);

// Folds into the passes of batch normalization what surrounds it in a ResNet: the sum with a shortcut or with another
// norm, the ReLU and a max pool, forward and backward. For a graph whose element-wise nodes are not merged yet.
void fuse_batch_norms(KernelGraph& graph);

}  // namespace lockstep
