// Passes over the graph of operations, before it is lowered. Each finds a pattern by the operations' names, and puts
// one operation in its place. What that makes needless drops out of the program unless something else reads it.
#pragma once

#include "layers/graph/graph.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Runs the passes on the operations from index `first` on.
void fuse_operations(Graph& graph, size_t first, const Target& target);

// Each returns what takes the place of the result of `op`, or an empty value.

// A max pool straight after a convolution, with or without a monotonic activation, becomes `pooled_convolution`. That
// pools first, and so adds the bias to a fraction of the pixels.
Value pool_before_activation(const Operation& op);
// A ReLU after a very large `linear` keeps a bit for each element, so that its output can make way for its gradient.
Value keep_relu_signs(const Operation& op);
// A `matmul` reads a transposed operand where it lies.
Value fold_transposes(const Operation& op);
// A `reshape` of a `permute` becomes one copy, `rearrange`.
Value join_copies(const Operation& op);

}  // namespace lockstep
