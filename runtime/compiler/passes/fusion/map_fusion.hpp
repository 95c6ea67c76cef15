#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Lets a matrix product apply the ReLU that alone reads it.
void fold_relus_into_products(KernelGraph& graph);

// Makes one kernel of each chain of element-wise nodes, and of a sum that ends it.
void merge_maps(KernelGraph& graph);

}  // namespace lockstep
