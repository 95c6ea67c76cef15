#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/program/task.hpp"

namespace lockstep {

// A place for each temporary, by its id, and after graph.buffer_count() of those for each task's scratch. They lie in
// `arena`, which grows to fit, or in a large gradient that is not written yet. `tasks` has one task for each node.
std::vector<Place> lay_out_temporaries(const KernelGraph& graph, std::span<const Task> tasks, DeviceKind device,
                                       const std::shared_ptr<Region>& arena);

}  // namespace lockstep
