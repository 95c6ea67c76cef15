#include "runtime/compiler/fusion/fusion.hpp"

#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {

ReadCounts::ReadCounts(const Graph& graph, size_t first) {
  for (size_t index = first; index < graph.operations().size(); ++index) {
    const Operation& op = graph.operations()[index];
    for (const Value operand : op.operands) {
      if (const auto count = counts_.find(operand.id()); count != counts_.end()) ++count->second;
    }
    for (const Value result : op.results) counts_[result.id()] = 0;
  }
}

bool ReadCounts::is_sole_read_of(Value value, std::string_view name) const {
  const auto count = counts_.find(value.id());
  return count != counts_.end() && count->second == 1 && value.producer().is(name);
}

bool run_pass(OperationPass pass, Graph& graph, size_t first) {
  const ReadCounts reads(graph, first);
  bool has_replaced = false;
  graph.rewrite(first, [&](const Operation& op) {
    const Value other = pass(op, reads);
    if (other) has_replaced = true;
    return other;
  });
  return has_replaced;
}

OperationKind fused_kind(const char* name, std::string_view plain, Value (*decompose)(const Operation&)) {
  OperationKind kind = operation_kind(plain);
  kind.name = name;
  kind.decompose = decompose;
  return kind;
}

bool is_relu(const Operation& op) { return op.is("activation") && op.get<std::string>("function") == "relu"; }

Value plain_relu(const Operation& op) { return activation(Activation::relu, op["x"]); }

}  // namespace lockstep
