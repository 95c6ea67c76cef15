#pragma once

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// All collectives share one lane, and so one order on every rank. Buckets are appended last, where they would wait
// for each collective of the backward pass itself, such as batch normalization's. This moves their nodes up, in
// their order, each behind the first such collective that follows the work which it needs. It must come after all
// other rewrites, which take the buckets to be last.
void interleave_communication(KernelGraph& graph);

}  // namespace lockstep
