#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// The fusions of a transformer's block, for a graph whose element-wise chains are merged already: residual sums go into
// layer norms and GELUs into products, and a bias's gradient is summed by the kernel that writes its terms.
void fuse_blocks(KernelGraph& graph);

}  // namespace lockstep
