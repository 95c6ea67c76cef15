// Questions that a rewrite asks about a graph. A node may be null, which matches nothing.
#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "kernels/core/portable.hpp"
#include "kernels/map/map.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

inline bool is_persistent(Buffer value) { return value.graph().storage(value).is_persistent(); }

template <class Kind>
const Kind* routine_of(const Node* node) {
  return node == nullptr ? nullptr : dynamic_cast<const Kind*>(node->routine.get());
}

template <class Body>
const Body* body_of(const Node* node) {
  const auto* routine = routine_of<PortableRoutine<Body>>(node);
  return routine == nullptr ? nullptr : &routine->body();
}

inline const MapRoutine* as_map(const Node* node, Traversal traversal) {
  const auto* map = routine_of<MapRoutine>(node);
  return map != nullptr && map->traversal == traversal ? map : nullptr;
}

inline bool sums_rows(const Node& node) { return as_map(&node, Traversal::sum_rows) != nullptr; }

// Null unless the node sums the rows of one input as they are.
inline const MapRoutine* as_plain_total(const Node* node) {
  const MapRoutine* map = as_map(node, Traversal::sum_rows);
  return map != nullptr && map->expression.size == 1 ? map : nullptr;
}

// Whether the node does just `opcode`, on inputs of its output's type and shape.
inline bool is_plain_map(const Node* node, Opcode opcode, Activation kind = {}) {
  const MapRoutine* map = as_map(node, Traversal::elements);
  if (map == nullptr || map->expression.size != arity(opcode) + 1 || node->outputs.size() != 1) return false;
  const Instruction& last = map->expression.code[arity(opcode)];
  return last.opcode == opcode && last.variant == static_cast<int>(kind) && std::ssize(node->inputs) == arity(opcode) &&
         std::ranges::all_of(node->inputs, [&](Buffer input) { return input.spec() == node->outputs[0].spec(); });
}

inline std::vector<Node*> readers(Buffer value) {
  std::vector<Node*> found;
  for (Node& node : value.graph().nodes()) {
    if (std::ranges::count(node.inputs, value) > 0) found.push_back(&node);
  }
  return found;
}

// These two are null for a persistent value, which a rewrite must leave as it is.
inline Node* sole_reader(Buffer value) {
  const std::vector<Node*> found = readers(value);
  return found.size() == 1 && !is_persistent(value) ? found.front() : nullptr;
}

inline Node* writer(Buffer value) {
  const Node* found = is_persistent(value) ? nullptr : value.graph().producer(value);
  std::vector<Node>& nodes = value.graph().nodes();
  return found == nullptr ? nullptr : &nodes[found - nodes.data()];
}

// Who writes and who reads each temporary tensor, by index, as the graph stood when this was made.
struct Uses {
  explicit Uses(const KernelGraph& graph) : writer(graph.buffer_count(), -1), readers(graph.buffer_count()) {
    for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
      for (const Buffer input : graph.nodes()[index].inputs) readers[input.id()].insert(index);
      for (const Buffer output : graph.nodes()[index].outputs) {
        if (!is_persistent(output)) writer[output.id()] = index;
      }
    }
  }

  std::vector<int> writer;
  std::vector<std::set<int>> readers;
};

// Whether two nodes must keep their order.
inline bool are_ordered(const Node& a, const Node& b) {
  const auto disturbs = [](const Node& one, const Node& other) {
    return std::ranges::any_of(one.outputs, [&](Buffer written) {
      const auto is_same = [&](Buffer used) {
        return used == written || used.graph().storage(used).place.overlaps(written.graph().storage(written).place);
      };
      return std::ranges::any_of(other.inputs, is_same) || std::ranges::any_of(other.outputs, is_same);
    });
  };
  return disturbs(a, b) || disturbs(b, a) || (a.lane == Lane::communication && b.lane == Lane::communication);
}

}  // namespace lockstep
