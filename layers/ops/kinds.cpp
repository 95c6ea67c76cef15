#include "layers/ops/kinds.hpp"

#include <map>

#include "kernels/core/error.hpp"

namespace lockstep {

const OperationKind& operation_kind(std::string_view name) {
  static const auto kKinds = [] {
    std::map<std::string_view, OperationKind> kinds;
    for (const auto family :
         {attention_kinds, batch_norm_kinds, elementwise_kinds, embedding_kinds, image_kinds, layer_norm_kinds,
          linear_kinds, recurrence_kinds, reduction_kinds, reshape_kinds, softmax_kinds, state_kinds}) {
      for (const OperationKind& kind : family()) kinds.emplace(kind.name, kind);
    }
    return kinds;
  }();
  const auto entry = kKinds.find(name);
  if (entry == kKinds.end()) refuse("there is no operation named '{}'", name);
  return entry->second;
}

Value trace(std::string_view name, std::vector<Value> operands, Attributes attributes) {
  Graph& graph = operands.front().graph();
  return graph.add(operation_kind(name), std::move(operands), std::move(attributes)).result();
}

std::vector<Spec> like_first_operand(const Operation& op) { return {op.operands.front().spec()}; }

std::vector<Spec> from_type_and_shape(const Operation& op) { return {{op.get<DType>("type"), op.get<Shape>("shape")}}; }

}  // namespace lockstep
