// Passes over the graph of operations, before it is lowered. Each finds a pattern by the operations' names, and puts
// one operation in its place. What that makes needless drops out of the program unless something else reads it.
#pragma once

#include <map>

#include "layers/graph/graph.hpp"

namespace lockstep {

// How often the operations from index `first` on read each other's results.
class ReadCounts {
 public:
  ReadCounts(const Graph& graph, size_t first);
  // Whether `value` is the result of an operation of this name, and is read once.
  bool is_sole_read_of(Value value, std::string_view name) const;

 private:
  std::map<int, int> counts_;
};

// Returns what takes the place of the result of `op`, or an empty value.
using OperationPass = Value (*)(const Operation& op, const ReadCounts& reads);

// Shows `pass` the operations from index `first` on. Returns whether it replaced any.
bool run_pass(OperationPass pass, Graph& graph, size_t first);

// A max pool straight after a convolution, with or without a monotonic activation, becomes `pooled_convolution`. That
// pools first, and so adds the bias to a fraction of the pixels.
Value pool_before_activation(const Operation& op, const ReadCounts& reads);
// A `matmul` reads a transposed operand where it lies.
Value fold_transposes(const Operation& op, const ReadCounts& reads);
// A `reshape` of a `permute` becomes one copy, `rearrange`.
Value join_copies(const Operation& op, const ReadCounts& reads);
// A `group_norm` takes the bias of the convolution before it into its statistics, which saves a pass over the images.
Value bias_into_group_norm(const Operation& op, const ReadCounts& reads);
// A ReLU, SiLU or GELU becomes part of the `group_norm` before it, whose gradient computes the activation's input
// again.
Value activation_after_group_norm(const Operation& op, const ReadCounts& reads);

// The rest put an operation into the kernel of the one that it reads. That one stays in the graph for its gradient.

// A ReLU after a very large `linear` also keeps a bit for each element, so that its output can make way for its
// gradient.
Value keep_relu_signs(const Operation& op, const ReadCounts& reads);
// A ReLU after `linear` or `convolution` becomes `product_relu`.
Value relu_after_product(const Operation& op, const ReadCounts& reads);
// The sum of a `batch_norm` and a shortcut, which may be a second one, becomes `batch_norm_add`.
Value add_after_batch_norm(const Operation& op, const ReadCounts& reads);
// A ReLU after `batch_norm` or `batch_norm_add` becomes `batch_norm_relu`.
Value relu_after_batch_norm(const Operation& op, const ReadCounts& reads);
// A max pool after a `batch_norm` and its ReLU becomes `batch_norm_pool`.
Value pool_after_batch_norm(const Operation& op, const ReadCounts& reads);

// For such passes: the kind `plain` under another name. `decompose` serves where the kernel cannot take it in.
OperationKind fused_kind(const char* name, std::string_view plain, Value (*decompose)(const Operation&));
bool is_relu(const Operation& op);
// Of the operand named x.
Value plain_relu(const Operation& op);

}  // namespace lockstep
