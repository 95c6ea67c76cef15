#include "runtime/rewrite/overwriting.hpp"

#include <algorithm>

#include "runtime/rewrite/patterns.hpp"

namespace lockstep {

void overwrite_spent_inputs(Graph& graph) {
  const Uses uses(graph);
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    Node& node = graph.nodes()[index];
    for (Value& output : node.outputs) {
      const Value spent = graph.tensor(output).may_overwrite;
      if (!spent || spent.spec() != output.spec() || uses.writer[spent.id()] < 0 || uses.writer[output.id()] < 0 ||
          std::ranges::count(node.inputs, spent) != 1 || *uses.readers[spent.id()].rbegin() != index)
        continue;
      for (const int reader : uses.readers[output.id()])
        std::ranges::replace(graph.nodes()[reader].inputs, Value(output), spent);
      output = spent;
    }
  }
}

}  // namespace lockstep
