#include "layers/ops/kinds.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/reductions.hpp"

namespace lockstep {

const std::map<std::string_view, OperationKind>& operation_kinds() {
  static const auto kKinds = [] {
    std::map<std::string_view, OperationKind> kinds;
    for (const auto family : {attention_kinds, batch_norm_kinds, elementwise_kinds, embedding_kinds, gradient_kinds,
                              image_kinds, integer_kinds, layer_norm_kinds, linear_kinds, recurrence_kinds,
                              reduction_kinds, reshape_kinds, selection_kinds, softmax_kinds, state_kinds}) {
      for (const OperationKind& kind : family()) kinds.emplace(kind.name, kind);
    }
    return kinds;
  }();
  return kKinds;
}

const OperationKind& operation_kind(std::string_view name) {
  const auto entry = operation_kinds().find(name);
  if (entry == operation_kinds().end()) refuse("there is no operation named '{}'", name);
  return entry->second;
}

Value trace(std::string_view name, std::vector<Value> operands, Attributes attributes) {
  Graph& graph = operands.front().graph();
  return graph.add(operation_kind(name), std::move(operands), std::move(attributes)).result();
}

std::vector<Spec> like_first_operand(const Operation& op) { return {op.operands.front().spec()}; }

std::vector<Spec> from_type_and_shape(const Operation& op) { return {{op.get<DType>("type"), op.get<Shape>("shape")}}; }

std::vector<Spec> broadcast_to_floats(const Operation& op) {
  Shape shape = op.operands.front().shape();
  for (const Value operand : op.operands) shape = broadcast_shapes(shape, operand.shape());
  return {{float_type_of(op.operands, shape), shape}};
}

std::vector<Spec> broadcast_exactly(const Operation& op) {
  const Spec result = broadcast_to_floats(op).front();
  const bool is_whole = std::ranges::all_of(op.operands, [](Value operand) { return operand.type() == DType::i32; });
  return {is_whole ? result.with_type(DType::i32) : result};
}

DType float_type_of(const std::vector<Value>& operands, const Shape& shape) {
  const auto has_whole = [&](DType type) {
    return std::ranges::any_of(operands, [&](Value operand) { return operand.spec() == Spec{type, shape}; });
  };
  return has_whole(DType::bf16) && !has_whole(DType::f32) ? DType::bf16 : DType::f32;
}

}  // namespace lockstep
