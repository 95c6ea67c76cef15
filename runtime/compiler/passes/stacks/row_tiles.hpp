// Lays out nodes that work row by row as the stages of one kernel, whose blocks each keep some rows on chip.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

struct RowTilesKernel {
  Node node;
  std::vector<Node> sums;              // a stage that sums all rows leaves a part for each block, and these add them up
  std::vector<Node> weight_gradients;  // that it leaves to others
};

// It takes in all of `weight_gradients`, where that pays, or none. `wanted` has the ids of the values that yet other
// nodes read. Empty if `nodes` fit no block.
std::optional<RowTilesKernel> join_in_row_tiles(const std::vector<Node>& nodes,
                                                const std::vector<Node>& weight_gradients, int rows,
                                                std::set<int> wanted);

}  // namespace lockstep
