#include "runtime/compiler/passes/matching/dead_nodes.hpp"

#include <algorithm>

namespace lockstep {

void remove_dead_nodes(KernelGraph& graph) {
  std::vector<bool> needed(graph.buffer_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](Buffer output) {
          return needed[output.id()] || graph.storage(output).is_persistent();
        })) {
      node->routine = nullptr;
      continue;
    }
    for (const Buffer input : node->inputs) needed[input.id()] = true;
  }
  std::erase_if(graph.nodes(), [](const Node& node) { return !node.routine; });
}

}  // namespace lockstep
