#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// On a GPU, joins narrow products with all the work on the same rows around them: the gather, activations, the loss
// and the way back. A stack of dense layers so becomes three kernels. Element-wise chains must be merged already.
void fuse_dense_stacks(KernelGraph& graph);

}  // namespace lockstep
