#include <cmath>

#include "layers/catalog/transformer.hpp"
#include "runtime/export/layer_forms.hpp"

namespace lockstep {
namespace {

// Booleans that broadcast over scores [batch, heads, queries, keys].
std::string visible_keys(OnnxGraph& graph, const OnnxFlow& flow, bool causal) {
  if (!causal) return graph("Reshape", {flow.valid, graph.integers({0, 1, 1, -1})});
  const std::string ones = graph("Expand", {graph.scalar(1), steps_of(graph, flow.values)});
  const std::string keys = graph("CumSum", {ones, graph("Squeeze", {graph.integers({0})})});
  return graph("LessOrEqual", {keys, graph("Unsqueeze", {keys, graph.integers({1})})});
}

OnnxFlow layer_norm(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  return flow.with(scope.graph("LayerNormalization", {flow.values, scope.parameter("weight"), scope.parameter("bias")},
                               {{"epsilon", std::any_cast<float>(layer.options)}}));
}

// Unlike Slice, Gather fails on more steps than the table has.
OnnxFlow positions(const OnnxScope& scope, const Layer& /*layer*/, const OnnxFlow& flow) {
  OnnxGraph& graph = scope.graph;
  const std::string ones = graph("Expand", {graph.integers({1}), steps_of(graph, flow.values)});
  const std::string steps = graph("CumSum", {ones, graph("Squeeze", {graph.integers({0})})}, {{"exclusive", 1}});
  return flow.with(graph("Add", {flow.values, graph("Gather", {scope.parameter("weight"), steps})}));
}

OnnxFlow attention(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  OnnxGraph& graph = scope.graph;
  const auto options = std::any_cast<nn::AttentionOptions>(layer.options);
  const int64_t width = scope.tensor("in_proj_weight").shape[1];
  const int64_t head_size = width / options.heads;
  const auto parts =
      graph.add("Split", {scope.linear(flow.values, "in_proj_weight", "in_proj_bias")}, 3, {{"axis", 2}});
  const auto by_head = [&](int part, const Shape& order) {
    const std::string split = graph("Reshape", {parts[part], graph.integers({0, 0, options.heads, head_size})});
    return graph("Transpose", {split}, {{"perm", order}});
  };
  const std::string scores = graph("Mul", {graph("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})}),
                                           graph.scalar(1 / std::sqrt(static_cast<float>(head_size)))});
  // Not minus infinity, which would give NaN for an empty sequence.
  const std::string masked = graph("Where", {visible_keys(graph, flow, options.causal), scores, graph.scalar(kLowest)});
  const std::string mixed = graph("MatMul", {graph("Softmax", {masked}), by_head(2, {0, 2, 1, 3})});
  const std::string joined =
      graph("Reshape", {graph("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}), graph.integers({0, 0, width})});
  return flow.with(scope.linear(joined, "out_proj.weight", "out_proj.bias"));
}

OnnxFlow tied_dense(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  const auto options = std::any_cast<nn::TiedDenseOptions>(layer.options);
  const OnnxScope root{scope.graph, scope.weights, scope.forms};
  return flow.with(root.linear(flow.values, options.embedding + ".weight", scope.prefix + "bias"));
}

}  // namespace

OnnxForms transformer_onnx_forms() {
  return {{"layer_norm", layer_norm}, {"positions", positions}, {"attention", attention}, {"tied_dense", tied_dense}};
}

}  // namespace lockstep
