#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Drops the nodes on which no persistent tensor depends. Clearing its outputs is thus a way to delete a node.
void remove_dead_nodes(KernelGraph& graph);

}  // namespace lockstep
