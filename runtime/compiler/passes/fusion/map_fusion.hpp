#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Makes one kernel of each chain of element-wise nodes, and of a sum that ends it.
void merge_maps(KernelGraph& graph);

}  // namespace lockstep
