// Checks what every pass must leave true of a graph. These fail with a message that names `stage` and the culprit.
#pragma once

#include <string_view>

#include "layers/graph/graph.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// From index `first` on, each operation follows those that it reads, and has the results of its shape rule.
void verify(const Graph& graph, size_t first, std::string_view stage);

// Each temporary is written before it is read, and each kernel's buffers are of the number, types and sizes that it
// takes.
void verify(const KernelGraph& graph, std::string_view stage);

}  // namespace lockstep
