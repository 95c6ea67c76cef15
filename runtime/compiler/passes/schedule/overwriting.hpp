#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Gives an output the memory of its Storage::may_overwrite, if nothing reads that later. A temporary can then have two
// writers, which neither fusion nor recomputation expects.
void overwrite_spent_inputs(KernelGraph& graph);

}  // namespace lockstep
