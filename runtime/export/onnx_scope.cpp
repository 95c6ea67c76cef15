#include "runtime/export/onnx_scope.hpp"

namespace lockstep {

std::string OnnxScope::linear(const std::string& x, const std::string& weight, const std::string& bias) const {
  const std::string product = graph("MatMul", {x, graph("Transpose", {parameter(weight)}, {{"perm", Shape{1, 0}}})});
  return weights.contains(prefix + bias) ? graph("Add", {product, parameter(bias)}) : product;
}

std::string OnnxScope::masked(const OnnxFlow& flow) const {
  return flow.valid.empty()
             ? flow.values
             : graph("Where", {flow.valid, flow.values, graph("CastLike", {graph.scalar(0), flow.values})});
}

std::string OnnxScope::lengths(const OnnxFlow& flow) const {
  const std::string ones = graph("Cast", {flow.valid}, {{"to", OnnxGraph::kFloat}});
  return graph("ReduceSum", {ones, graph.integers({1})}, {{"keepdims", 0}});
}

}  // namespace lockstep
