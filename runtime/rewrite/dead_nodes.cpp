#include "runtime/rewrite/dead_nodes.hpp"

#include <algorithm>

namespace lockstep {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.tensor_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (std::ranges::none_of(
            node->outputs, [&](Value output) { return needed[output.id()] || graph.tensor(output).is_persistent(); })) {
      node->operation = nullptr;
      continue;
    }
    for (const Value input : node->inputs) needed[input.id()] = true;
  }
  std::erase_if(graph.nodes(), [](const Node& node) { return !node.operation; });
}

}  // namespace lockstep
