#include "layers/ops/gradients.hpp"

#include "layers/ops/kinds.hpp"

namespace lockstep {

OperationKinds gradient_kinds() {
  using Op = const Operation&;
  return {
      {"stop_gradient", {{"x"}}, like_first_operand},
      {"with_gradient",
       {{"y", [](Op, Value dy) { return dy; }}, {"x", [](Op op, Value dy) { return op.backward(dy); }}},
       like_first_operand},
  };
}

Value stop_gradient(Value x) { return trace("stop_gradient", {x}); }

Value with_gradient(Value x, Value y, const std::function<Value(Value)>& backward) {
  Operation& op = x.graph().add(operation_kind("with_gradient"), {y, x});
  op.backward = backward;
  return op.result();
}

}  // namespace lockstep
