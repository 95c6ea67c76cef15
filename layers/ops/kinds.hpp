// All kinds of operation, by name. Each file of this folder lists its own beside the functions that trace them.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "layers/graph/graph.hpp"

namespace lockstep {

using OperationKinds = std::vector<OperationKind>;

const std::map<std::string_view, OperationKind>& operation_kinds();
// Refuses an unknown name.
const OperationKind& operation_kind(std::string_view name);

// Adds an operation to the graph of its first operand, and returns its first result.
Value trace(std::string_view name, std::vector<Value> operands, Attributes attributes = {});

// Shape rules that several kinds share.
std::vector<Spec> like_first_operand(const Operation& op);
std::vector<Spec> from_type_and_shape(const Operation& op);
// The operands' common shape, in float_type_of() them.
std::vector<Spec> broadcast_to_floats(const Operation& op);
// The same, but in int32 if all operands are.
std::vector<Spec> broadcast_exactly(const Operation& op);

// bf16 if an operand of the whole `shape` is, and none of those is float32. Else float32.
DType float_type_of(const std::vector<Value>& operands, const Shape& shape);

// Whether files have this parameter with its channels second. So they have any weight that a convolution reads.
bool is_filter(const Operation& parameter);
bool convolves_with(const Operation& op, Value weight);

OperationKinds attention_kinds();
OperationKinds batch_norm_kinds();
OperationKinds elementwise_kinds();
OperationKinds embedding_kinds();
OperationKinds gradient_kinds();
OperationKinds image_kinds();
OperationKinds integer_kinds();
OperationKinds layer_norm_kinds();
OperationKinds linear_kinds();
OperationKinds recurrence_kinds();
OperationKinds reduction_kinds();
OperationKinds reshape_kinds();
OperationKinds selection_kinds();
OperationKinds softmax_kinds();
OperationKinds state_kinds();

}  // namespace lockstep
