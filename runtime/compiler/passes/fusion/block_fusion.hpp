// The fusions of a transformer's block. They take what merging maps and joining dense stacks have left as kernels of
// their own, which is not known before lowering.
#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// A layer norm takes in the residual sum that it reads.
void add_before_layer_norm(KernelGraph& graph);
// A layer norm's gradient takes in its sum with the shortcut's.
void add_after_layer_norm_gradient(KernelGraph& graph);
// On a GPU, a bf16 product with a bias takes in the GELU after it.
void gelu_after_product(KernelGraph& graph);
// A bias's gradient is summed by the kernel that writes its terms.
void sum_rows_in_passing(KernelGraph& graph);

}  // namespace lockstep
