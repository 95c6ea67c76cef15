// Questions that a rewrite asks about a graph. A node may be null, which matches nothing.
#pragma once

#include <algorithm>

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
         std::ranges::all_of(node->inputs, [&](Buffer input) { return input.spec() == node->result().spec(); });
}

// For a plain map of two inputs.
inline Buffer input_beside(const Node& node, Buffer one) {
  return node.inputs.front() == one ? node.inputs.back() : node.inputs.front();
}

}  // namespace lockstep
