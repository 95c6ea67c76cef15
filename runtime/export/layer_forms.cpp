#include "runtime/export/layer_forms.hpp"

#include "layers/catalog/image.hpp"

namespace lockstep {
namespace {

template <class Options>
const Options& options_of(const Layer& layer) {
  return std::any_cast<const Options&>(layer.options);
}

OnnxGraph::Attributes window(Size2 kernel, Size2 stride, Size2 padding) {
  return {{"kernel_shape", Shape{kernel.height, kernel.width}},
          {"strides", Shape{stride.height, stride.width}},
          {"pads", Shape{padding.height, padding.width, padding.height, padding.width}}};
}

OnnxFlow sequential(const OnnxScope& scope, const Layer& layer, OnnxFlow flow) {
  for (const Layer& inner : options_of<std::vector<Layer>>(layer)) flow = scope.apply(inner, flow);
  return flow;
}

OnnxFlow residual(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  const auto& branches = options_of<std::vector<Layer>>(layer);
  const OnnxFlow body = scope.apply(branches[0], flow);
  const std::string skipped = branches.size() > 1 ? scope.apply(branches[1], flow).values : flow.values;
  return body.with(scope.graph("Add", {body.values, skipped}));
}

OnnxFlow dense(const OnnxScope& scope, const Layer& /*layer*/, const OnnxFlow& flow) {
  return flow.with(scope.linear(flow.values, "weight", "bias"));
}

OnnxFlow conv2d(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  const auto& options = options_of<nn::Conv2dOptions>(layer);
  std::vector inputs{flow.values, scope.parameter("weight")};
  if (options.bias) inputs.push_back(scope.parameter("bias"));
  auto attributes = window(options.kernel, options.stride, options.padding);
  attributes["dilations"] = Shape{options.dilation.height, options.dilation.width};
  attributes["group"] = options.groups;
  return {scope.graph("Conv", inputs, attributes)};
}

OnnxFlow pool(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  const auto& options = options_of<nn::PoolOptions>(layer);
  auto attributes = window(options.kernel, options.stride.value_or(options.kernel), options.padding);
  if (layer.kind == "max_pool") return {scope.graph("MaxPool", {flow.values}, attributes)};
  attributes["count_include_pad"] = 1;
  return {scope.graph("AveragePool", {flow.values}, attributes)};
}

OnnxFlow global_avg_pool(const OnnxScope& scope, const Layer& /*layer*/, const OnnxFlow& flow) {
  return {scope.graph("Flatten", {scope.graph("GlobalAveragePool", {flow.values})})};
}

// ONNX has the channels second, where a sequence has its steps.
OnnxFlow batch_norm(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  const auto turned = [&](const std::string& x) {
    return flow.valid.empty() ? x : scope.graph("Transpose", {x}, {{"perm", Shape{0, 2, 1}}});
  };
  return flow.with(turned(scope.graph("BatchNormalization",
                                      {turned(flow.values), scope.parameter("weight"), scope.parameter("bias"),
                                       scope.parameter("running_mean"), scope.parameter("running_var")},
                                      {{"epsilon", options_of<nn::BatchNormOptions>(layer).eps}})));
}

OnnxFlow flatten(const OnnxScope& scope, const Layer& /*layer*/, const OnnxFlow& flow) {
  return {scope.graph("Flatten", {scope.masked(flow)})};
}

OnnxFlow embedding(const OnnxScope& scope, const Layer& /*layer*/, const OnnxFlow& flow) {
  return flow.with(scope.graph("Gather", {scope.parameter("weight"), flow.values}));
}

OnnxFlow sequence_mean(const OnnxScope& scope, const Layer& /*layer*/, const OnnxFlow& flow) {
  OnnxGraph& graph = scope.graph;
  const std::string total = graph("ReduceSum", {scope.masked(flow), graph.integers({1})}, {{"keepdims", 0}});
  return {graph("Div", {total, graph("Max", {scope.lengths(flow), graph.scalar(1)})})};
}

OnnxFlow recurrent(const OnnxScope& scope, const Layer& layer, const OnnxFlow& flow) {
  return onnx_recurrent(scope, options_of<nn::RecurrentOptions>(layer), flow);
}

OnnxFlow unchanged(const OnnxScope& /*scope*/, const Layer& /*layer*/, const OnnxFlow& flow) { return flow; }

auto over_channels(const char* op) {
  return [op](const OnnxScope& scope, const Layer&, const OnnxFlow& flow) {
    return flow.with(scope.graph(op, {flow.values}, {{"axis", flow.channel_axis()}}));
  };
}

}  // namespace

std::string steps_of(OnnxGraph& graph, const std::string& x) { return graph("Shape", {x}, {{"start", 1}, {"end", 2}}); }

std::string onnx_activation(OnnxGraph& graph, Activation kind, const std::string& x) {
  switch (kind) {
    case Activation::identity: break;
    case Activation::relu: return graph("Relu", {x});
    case Activation::leaky_relu: return graph("LeakyRelu", {x}, {{"alpha", kLeakySlope}});
    case Activation::tanh: return graph("Tanh", {x});
    case Activation::sigmoid: return graph("Sigmoid", {x});
    case Activation::silu: return graph("Mul", {x, graph("Sigmoid", {x})});
    case Activation::gelu: {  // (1 + tanh u) / 2 is sigmoid 2u
      const std::string square = graph("Mul", {graph("Mul", {x, x}), graph.scalar(2 * kGeluScale * kGeluCubic)});
      const std::string twice_u = graph("Mul", {x, graph("Add", {square, graph.scalar(2 * kGeluScale)})});
      return graph("Mul", {x, graph("Sigmoid", {twice_u})});
    }
  }
  return x;
}

OnnxForms builtin_onnx_forms() {
  OnnxForms forms{
      {"sequential", sequential},
      {"residual", residual},
      {"dense", dense},
      {"conv2d", conv2d},
      {"max_pool", pool},
      {"avg_pool", pool},
      {"global_avg_pool", global_avg_pool},
      {"batch_norm", batch_norm},
      {"flatten", flatten},
      {"embedding", embedding},
      {"sequence_mean", sequence_mean},
      {"rnn", recurrent},
      {"lstm", recurrent},
      {"gru", recurrent},
      {"dropout", unchanged},
      {"softmax", over_channels("Softmax")},
      {"log_softmax", over_channels("LogSoftmax")},
  };
  for (int i = 0; i < kActivationCount; ++i) {
    forms[kActivationNames[i]] = [i](const OnnxScope& scope, const Layer&, const OnnxFlow& flow) {
      return flow.with(onnx_activation(scope.graph, static_cast<Activation>(i), flow.values));
    };
  }
  forms.merge(transformer_onnx_forms());
  return forms;
}

}  // namespace lockstep
