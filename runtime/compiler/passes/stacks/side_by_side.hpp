#pragma once

#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Whether the node is the gradient of a narrow weight: a^T b, for two bf16 tensors of `rows` rows.
bool is_narrow_weight_gradient(const Node& node, int rows);

// Lets such a gradient write `count` parts of each output, and appends the nodes that add those up.
void leave_gradient_in_parts(Node& gradient, int count, std::vector<Node>& sums);

// Two kernels in place of many small ones: all such gradients in parts, then the sums of those parts and `sums`.
// A gradient with a second output also sums the rows of a into it, which is the bias's gradient.
std::vector<Node> join_side_by_side(const std::vector<Node>& weight_gradients, std::vector<Node> sums);

}  // namespace lockstep
