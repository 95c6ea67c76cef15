#include "runtime/export/onnx_scope.hpp"

#include "kernels/core/error.hpp"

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

OnnxFlow OnnxScope::apply(const Layer& layer, const OnnxFlow& input) const {
  const auto form = forms.find(layer.kind);
  if (form == forms.end())
    refuse("layer {} ({}) has no ONNX form; replace it, or use `predict`", prefix + layer.name, layer.kind);
  return form->second({graph, weights, forms, layer.name.empty() ? prefix : prefix + layer.name + "."}, layer, input);
}

}  // namespace lockstep
