#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// Lets a matrix product apply the ReLU that alone reads it.
void fold_relus_into_products(Graph& graph);

// Makes one kernel of each chain of element-wise nodes, and of a sum that ends it.
void merge_maps(Graph& graph);

}  // namespace lockstep
