#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Drops the nodes on which no persistent tensor depends. Clearing its outputs is thus a way to delete a node.
void remove_dead_nodes(Graph& graph);

}  // namespace lockstep
