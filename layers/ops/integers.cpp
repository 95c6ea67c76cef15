#include "layers/ops/integers.hpp"

#include <utility>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> integers(const Operation& op) { return {{DType::i32, op.get<Shape>("shape")}}; }

std::vector<Spec> infer_constant(const Operation& op) {
  if (const auto value = op.get<int64_t>("value"); !std::in_range<int32_t>(value)) refuse("{} is no int32", value);
  return integers(op);
}

std::vector<Spec> infer_division(const Operation& op) {
  if (op["a"].type() != DType::i32 || op["b"].type() != DType::i32) refuse("{} takes int32; cast first", op.name());
  return broadcast_exactly(op);
}

}  // namespace

OperationKinds integer_kinds() {
  return {
      {"full_of_integer", {}, infer_constant},
      {"arange", {}, integers},
      {"floor_divide", {{"a"}, {"b"}}, infer_division},
      {"remainder", {{"a"}, {"b"}}, infer_division},
  };
}

Value full_of_integer(Graph& graph, const Shape& shape, int64_t value) {
  return graph.add(operation_kind("full_of_integer"), {}, {{"shape", shape}, {"value", value}}).result();
}

Value arange(Graph& graph, int64_t count) {
  return graph.add(operation_kind("arange"), {}, {{"shape", Shape{count}}}).result();
}

Value floor_divide(Value a, Value b) { return trace("floor_divide", {a, b}); }
Value remainder(Value a, Value b) { return trace("remainder", {a, b}); }

}  // namespace lockstep
