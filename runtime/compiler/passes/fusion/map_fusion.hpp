#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Makes one kernel of each chain of element-wise nodes, and of a sum that ends it.
// A copy that only zeroes a product's padding merges too, so a kernel that takes over a map must not trust its padding.
void merge_maps(KernelGraph& graph);

}  // namespace lockstep
