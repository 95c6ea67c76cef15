#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Makes `graph` compute the same persistent tensors with fewer kernels and less memory.
void rewrite(Graph& graph);

}  // namespace lockstep
