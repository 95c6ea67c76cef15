// Products, convolutions, norms, softmax, embeddings and attention.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

// For an operator on the last axis. The others may stay as they are.
Axes with_columns_last(Translation& to, Value x) {
  const Axes& order = to[x].order;
  return order.back() == x.rank() - 1 ? order : in_order(x.rank());
}

std::vector<OnnxValue> linear_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const Axes order = with_columns_last(to, op["x"]);
  const std::string x = to.as(op["x"], order), weight = to.as(op["weight"], {1, 0});
  std::string y = graph("MatMul", {x, weight});
  if (const int groups = op.integer("groups"); groups > 1) {
    const OnnxGraph::Attributes columns{{"axis", -1}};
    std::vector<std::string> parts = graph.add("Split", {x}, groups, columns);
    const std::vector<std::string> weights = graph.add("Split", {weight}, groups, columns);
    for (int group = 0; group < groups; ++group) parts[group] = graph("MatMul", {parts[group], weights[group]});
    y = graph("Concat", parts, columns);
  }
  return {{op["bias"] ? graph("Add", {y, to.plain(op["bias"])}) : y, order}};
}

std::vector<OnnxValue> matmul_form(Translation& to, const Operation& op) {
  const auto matrices = [&](const char* operand, const char* is_transposed) {
    Axes order = in_order(op[operand].rank());
    if (op.flag(is_transposed)) std::iter_swap(order.end() - 1, order.end() - 2);
    return to.as(op[operand], order);
  };
  return plain_result(op, to.graph("MatMul", {matrices("a", "transpose_a"), matrices("b", "transpose_b")}));
}

// Sequences have no height.
OnnxGraph::Attributes window_attributes(const Operation& op) {
  const auto sizes = [&](const char* name) {
    const auto& both = op.get<Shape>(name);
    return op["image"].rank() == 3 ? Shape{both[1]} : both;
  };
  Shape pads = sizes("padding");
  std::ranges::copy(sizes("padding"), std::back_inserter(pads));
  OnnxGraph::Attributes all{{"kernel_shape", sizes("kernel")}, {"strides", sizes("stride")}, {"pads", pads}};
  if (op.get<Shape>("dilation") != Shape{1, 1}) all["dilations"] = sizes("dilation");
  return all;
}

std::vector<OnnxValue> convolution_form(Translation& to, const Operation& op) {
  const Axes order = channels_second(op["image"].rank());
  std::vector inputs{to.as(op["image"], order), to.as(op["weight"], order)};
  if (op["bias"]) inputs.push_back(to.plain(op["bias"]));
  OnnxGraph::Attributes attributes = window_attributes(op);
  attributes["group"] = op.get<int64_t>("groups");
  const bool is_transposed = op.is("transposed_convolution");
  if (is_transposed) attributes["output_padding"] = op.get<Shape>("output_padding");
  return {{to.graph(is_transposed ? "ConvTranspose" : "Conv", inputs, attributes), order}};
}

// Its defaults take the pixel whose centre is nearest, or interpolate between centres.
std::vector<OnnxValue> upsample_form(Translation& to, const Operation& op) {
  const auto& factor = op.get<Shape>("factor");
  const HostTensor scales{{4}, {1, 1, static_cast<float>(factor[0]), static_cast<float>(factor[1])}};
  const std::string mode = op.flag("bilinear") ? "linear" : "nearest";
  return {{to.graph("Resize", {to.as(op["image"], kChannelsFirst), "", to.graph.constant(scales)}, {{"mode", mode}}),
           kChannelsFirst}};
}

std::vector<OnnxValue> max_pool_form(Translation& to, const Operation& op) {
  return {{to.graph("MaxPool", {to.as(op["image"], kChannelsFirst)}, window_attributes(op)), kChannelsFirst}};
}

// AveragePool has no dilation in this operator set, but a convolution of each channel has.
std::vector<OnnxValue> average_pool_form(Translation& to, const Operation& op) {
  const std::string image = to.as(op["image"], kChannelsFirst);
  OnnxGraph::Attributes attributes = window_attributes(op);
  if (!attributes.contains("dilations")) {
    attributes["count_include_pad"] = 1;
    return {{to.graph("AveragePool", {image}, attributes), kChannelsFirst}};
  }
  const auto& kernel = op.get<Shape>("kernel");
  const int64_t channels = op["image"].cols(), taps = element_count(kernel);
  const HostTensor shares{{channels, 1, kernel[0], kernel[1]},
                          std::vector<float>(channels * taps, 1 / static_cast<float>(taps))};
  attributes["group"] = channels;
  return {{to.graph("Conv", {image, to.graph.constant(shares)}, attributes), kChannelsFirst}};
}

// ONNX has the channels second.
std::vector<OnnxValue> batch_norm_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const Value x = op["x"];
  const Axes order = channels_second(x.rank());
  const std::string y = graph("BatchNormalization",
                              {to.as(x, order), to.plain(op["weight"]), to.plain(op["bias"]),
                               to.plain(op["running_mean"]), to.plain(op["running_variance"])},
                              {{"epsilon", op.get<float>("eps")}});
  if (!op["lengths"] || !to.needs_zeros(op)) return {{y, order}};
  // [batch, 1, ...]: an example's first rows hold data
  const std::string rows = graph("Shape", {y}, {{"start", 2}});
  const std::string mask =
      onnx_valid_steps(graph, to.plain(op["lengths"], OnnxGraph::kInt64), graph("ReduceProd", {rows}));
  const std::string valid = graph("Reshape", {mask, graph("Concat", {graph.integers({0, 1}), rows}, {{"axis", 0}})});
  return {{graph("Where", {valid, y, graph.scalar(0)}), order}};
}

// sequences [batch, channels, steps] -> the same values, normalized over the `valid` [batch, 1, steps] of each group
std::string normalized_steps(OnnxGraph& graph, const Operation& op, const std::string& x, const std::string& valid) {
  const int64_t groups = op.integer("groups"), channels = op["x"].cols() / groups;
  const std::string mask = graph("Unsqueeze", {valid, graph.integers({1})}), axes = graph.integers({2, 3});
  const std::string steps = graph("ReduceSum", {graph("Cast", {mask}, {{"to", OnnxGraph::kFloat}}), axes});
  const std::string count =
      graph("Mul", {graph("Max", {steps, graph.scalar(1)}), graph.scalar(static_cast<float>(channels))});
  const auto mean_of = [&](const std::string& values) {
    return graph("Div", {graph("ReduceSum", {graph("Where", {mask, values, graph.scalar(0)}), axes}), count});
  };
  const std::string grouped = graph("Reshape", {x, graph.integers({0, groups, channels, -1})});
  const std::string centered = graph("Sub", {grouped, mean_of(grouped)});
  const std::string variance = mean_of(graph("Mul", {centered, centered}));
  return graph("Div", {centered, graph("Sqrt", {graph("Add", {variance, graph.scalar(op.get<float>("eps"))})})});
}

std::string normalized_groups(OnnxGraph& graph, const Operation& op, const std::string& x) {
  const int64_t groups = op.integer("groups");
  const auto all = [&](float value) { return graph.constant({{groups}, std::vector<float>(groups, value)}); };
  return graph("InstanceNormalization", {graph("Reshape", {x, graph.integers({0, groups, -1})}), all(1), all(0)},
               {{"epsilon", op.get<float>("eps")}});
}

std::vector<OnnxValue> group_norm_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const Axes order = channels_second(op["x"].rank());
  const std::string x = to.as(op["x"], order);
  const auto finished = [&](const std::string& normal) {
    const std::string scaled =
        graph("Mul", {graph("Reshape", {normal, graph("Shape", {x})}), to.as(op["weight"], order)});
    return graph("Add", {scaled, to.as(op["bias"], order)});
  };
  if (!op["lengths"]) return {{finished(normalized_groups(graph, op, x)), order}};
  const std::string steps = onnx_valid_steps(graph, to.plain(op["lengths"], OnnxGraph::kInt64), onnx_size(graph, x, 2));
  const std::string valid = graph("Transpose", {steps}, {{"perm", order}});
  return {{graph("Where", {valid, finished(normalized_steps(graph, op, x, valid)), graph.scalar(0)}), order}};
}

std::vector<OnnxValue> layer_norm_form(Translation& to, const Operation& op) {
  const Axes order = with_columns_last(to, op["x"]);
  return {{to.graph("LayerNormalization", {to.as(op["x"], order), to.plain(op["weight"]), to.plain(op["bias"])},
                    {{"epsilon", op.get<float>("eps")}}),
           order}};
}

OperationForm over_columns(const char* name) {
  return [name](Translation& to, const Operation& op) -> std::vector<OnnxValue> {
    const OnnxValue x = to[op["x"]];
    return {{to.graph(name, {to.as(x, x.order)}, {{"axis", x.place_of(op["x"].rank() - 1)}}), x.order}};
  };
}

std::vector<OnnxValue> cross_entropy_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const OnnxGraph::Attributes columns{{"axis", -1}};
  const bool has_classes = onnx_type(op["target"]) == OnnxGraph::kInt64;
  const std::string logits = to.plain(op["logits"]), target = to.plain(op["target"], onnx_type(op["target"]));
  const std::string logs = graph("LogSoftmax", {logits}, columns);
  const std::string picked = has_classes ? graph("GatherElements", {logs, target}, columns)
                                         : graph("ReduceSum", {graph("Mul", {logs, target}), graph.integers({-1})});
  const std::string terms = graph("Mul", {graph("Neg", {picked}), to.plain(op["weight"])});
  const std::string hits =
      graph("Equal", {graph("ArgMax", {logits}, columns), has_classes ? target : graph("ArgMax", {target}, columns)});
  const Axes order = in_order(op.result().rank());
  return {{graph("Where", {to.plain(op["weight"], OnnxGraph::kBool), terms, graph.scalar(0)}), order},
          {hits, order, OnnxGraph::kBool}};
}

// The table gets a last row of zeros, which is where Gather finds a token of -1.
std::vector<OnnxValue> embedding_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const OnnxValue& table = to[op["table"]];
  std::string rows;
  if (table.weights != nullptr && table.order == Axes{0, 1}) {
    HostTensor padded = *table.weights;
    padded.values.resize(++padded.shape[0] * padded.shape[1]);
    rows = to.shared_constant(padded, table.name);
  } else {
    rows = graph("Pad", {to.as(table, {0, 1}), graph.integers({0, 0, 1, 0})});
  }
  const std::string tokens = graph("Squeeze", {to.plain(op["tokens"], OnnxGraph::kInt64), graph.integers({-1})});
  // The first token past the vocabulary must still be out of bounds.
  const int64_t vocabulary = op["table"].rows();
  const std::string is_past = graph("Equal", {tokens, graph.integer(vocabulary)});
  return plain_result(op, graph("Gather", {rows, graph("Where", {is_past, graph.integer(vocabulary + 1), tokens})}));
}

std::vector<OnnxValue> positions_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const std::string x = to.plain(op["sequences"]);
  const std::string rows = graph("Slice", {to.plain(op["table"]), graph.integers({0}), onnx_size(graph, x, 1)});
  return plain_result(op, graph("Add", {x, rows}));
}

// Booleans that broadcast over scores [batch, heads, queries, keys].
std::string visible_keys(Translation& to, const Operation& op, const std::string& steps) {
  OnnxGraph& graph = to.graph;
  const std::string keys = onnx_range(graph, steps);
  if (op.flag("causal")) return graph("LessOrEqual", {keys, graph("Unsqueeze", {keys, graph.integers({1})})});
  return graph("Less",
               {keys, graph("Unsqueeze", {to.plain(op["lengths"], OnnxGraph::kInt64), graph.integers({1, 2})})});
}

std::vector<OnnxValue> attention_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const int64_t width = op.result().cols(), heads = op.integer("heads"), head_size = width / heads;
  const std::string projected = to.plain(op["projected"]);
  const auto parts = graph.add("Split", {projected}, 3, {{"axis", 2}});
  const auto by_head = [&](int part, const Shape& order) {
    const std::string split = graph("Reshape", {parts[part], graph.integers({0, 0, heads, head_size})});
    return graph("Transpose", {split}, {{"perm", order}});
  };
  const std::string scores = graph("Mul", {graph("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})}),
                                           graph.scalar(1 / std::sqrt(static_cast<float>(head_size)))});
  // Not minus infinity, which would give NaN for an empty sequence.
  const std::string masked =
      graph("Where", {visible_keys(to, op, onnx_size(graph, projected, 1)), scores, graph.scalar(kLowest)});
  const std::string mixed = graph("MatMul", {graph("Softmax", {masked}), by_head(2, {0, 2, 1, 3})});
  return plain_result(op, graph("Reshape", {graph("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}),
                                            graph.integers({0, 0, width})}));
}

}  // namespace

OperationForms network_forms() {
  return {
      {"linear", linear_form},
      {"matmul", matmul_form},
      {"convolution", convolution_form},
      {"transposed_convolution", convolution_form},
      {"upsample", upsample_form},
      {"group_norm", group_norm_form},
      {"max_pool", max_pool_form},
      {"average_pool", average_pool_form},
      {"batch_norm", batch_norm_form},
      {"layer_norm", layer_norm_form},
      {"softmax", over_columns("Softmax")},
      {"log_softmax", over_columns("LogSoftmax")},
      {"softmax_cross_entropy", cross_entropy_form},
      {"embedding", embedding_form},
      {"add_positions", positions_form},
      {"attention", attention_form},
  };
}

}  // namespace lockstep
