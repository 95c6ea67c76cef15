#pragma once

#include <set>
#include <vector>

#include "kernels/map/map.hpp"
#include "layers/graph/graph.hpp"

namespace lockstep {

inline const MapOperation* as_map(const Node& node) { return dynamic_cast<const MapOperation*>(node.operation.get()); }

// Whether `node` applies that activation and does nothing else.
inline bool is_plain(Activation kind, const Node& node) {
  const MapOperation* map = as_map(node);
  return map != nullptr && map->traversal == Traversal::elements && map->expression.size == 2 &&
         node.inputs.size() == 1 && node.outputs.size() == 1 && node.inputs[0].spec() == node.outputs[0].spec() &&
         map->expression.code[1].opcode == Opcode::activate &&
         map->expression.code[1].variant == static_cast<int>(kind);
}

// Who writes and who reads each temporary tensor.
struct Uses {
  explicit Uses(const Graph& graph) : writer(graph.tensor_count(), -1), readers(graph.tensor_count()) {
    for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
      for (const Value input : graph.nodes()[index].inputs) readers[input.id()].insert(index);
      for (const Value output : graph.nodes()[index].outputs) {
        if (!graph.tensor(output).is_persistent()) writer[output.id()] = index;
      }
    }
  }

  std::vector<int> writer;
  std::vector<std::set<int>> readers;
};

}  // namespace lockstep
