#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Where the GPU can, makes one kernel of a convolution and the pass of batch normalization that first reads it.
void fuse_convolutions_with_norms(KernelGraph& graph);

}  // namespace lockstep
