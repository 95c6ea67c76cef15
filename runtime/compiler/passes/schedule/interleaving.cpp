#include "runtime/compiler/passes/schedule/interleaving.hpp"

#include <algorithm>

#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {

void interleave_communication(KernelGraph& graph) {
  std::vector<Node>& nodes = graph.nodes();
  auto place = nodes.begin();  // just behind the node that moved last
  // A layer's own collectives work on temporaries.
  const auto is_of_a_bucket = [&](const Node& node) {
    return node.lane == Lane::communication && is_persistent(node.result());
  };
  auto node = std::ranges::find_if(nodes, is_of_a_bucket);
  for (; node != nodes.end() && node->lane == Lane::communication; ++node) {
    const auto conflicts = [&](const Node& other) { return other.lane != node->lane && are_ordered(other, *node); };
    const auto ready = std::find_if(std::reverse_iterator(node), std::reverse_iterator(place), conflicts).base();
    if (ready != place) {
      place = std::ranges::find(ready, node, Lane::communication, &Node::lane);
      if (place == node) return;
      ++place;
    }
    std::rotate(place++, node, node + 1);
  }
}

}  // namespace lockstep
