// The backward pass of batch normalization in a ResNet, for a graph whose element-wise nodes are not merged yet.
#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Two norms whose outputs were added get the same gradient, and so share their kernels.
void pair_batch_norm_gradients(KernelGraph& graph);

// A norm's backward kernels take in the gradient of the ReLU that its forward kernel applied, and those of a max pool
// and of a fork after that ReLU.
void relu_into_batch_norm_gradient(KernelGraph& graph);

}  // namespace lockstep
