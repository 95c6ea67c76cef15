#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// On a GPU, joins narrow products with all the work on the same rows around them: the gather, activations, the loss
// and the way back. A stack of dense layers so becomes three kernels. Element-wise chains must be merged already.
void fuse_dense_stacks(Graph& graph);

}  // namespace lockstep
