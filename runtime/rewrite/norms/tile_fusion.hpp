#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Where the GPU can, makes one kernel of a convolution and the pass of batch normalization that first reads it.
void fuse_convolutions_with_norms(Graph& graph);

}  // namespace lockstep
