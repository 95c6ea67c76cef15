// The passes that make a program faster or smaller. None changes what it computes, and any of them can be left out.
#pragma once

#include <string>
#include <vector>

#include "layers/graph/graph.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// In the order in which they run.
std::vector<std::string> pass_names();

// Those over operations, on the operations from index `first` on.
void run_passes(Graph& graph, size_t first, const Target& target);
// Those over kernels, once the graph is whole. Refuses a target that skips an unknown pass.
void run_passes(KernelGraph& graph);

// For tests: from now on, this process verifies the graph after each pass.
void verify_after_each_pass();

}  // namespace lockstep
