#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Makes `graph` compute the same persistent tensors with fewer kernels and less memory.
void rewrite(KernelGraph& graph);

}  // namespace lockstep
