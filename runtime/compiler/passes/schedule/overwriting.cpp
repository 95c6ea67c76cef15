#include "runtime/compiler/passes/schedule/overwriting.hpp"

#include <algorithm>

#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {

void overwrite_spent_inputs(KernelGraph& graph) {
  const Uses uses(graph);
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    Node& node = graph.nodes()[index];
    for (Buffer& output : node.outputs) {
      const Buffer spent = graph.storage(output).may_overwrite;
      if (!spent || spent.spec() != output.spec() || uses.writer_index(spent) < 0 || uses.writer_index(output) < 0 ||
          std::ranges::count(node.inputs, spent) != 1 || *uses.reader_indices(spent).rbegin() != index)
        continue;
      for (const int reader : uses.reader_indices(output))
        std::ranges::replace(graph.nodes()[reader].inputs, Buffer(output), spent);
      output = spent;
    }
  }
}

}  // namespace lockstep
