#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Rewrites `graph` to compute the same persistent tensors with fewer kernels.
void fuse(Graph& graph);

// Drops the nodes on which no persistent tensor depends.
void remove_dead_nodes(Graph& graph);

}  // namespace lockstep
