#include "runtime/export/onnx_export.hpp"

#include <nlohmann/json.hpp>

#include "kernels/core/error.hpp"
#include "kernels/core/files.hpp"
#include "runtime/export/layer_forms.hpp"
#include "runtime/train/predictor.hpp"
#include "runtime/train/weight_files.hpp"

namespace lockstep {
namespace {

// [batch, steps]
std::string valid_steps(OnnxGraph& graph, const std::string& input, bool has_lengths) {
  const std::string sizes = graph("Shape", {input}, {{"end", 2}});
  const std::string ones = graph("Expand", {graph.integers({1}), sizes});
  if (!has_lengths) return graph("Cast", {ones}, {{"to", OnnxGraph::kBool}});
  const std::string counts = graph("CumSum", {ones, graph("Squeeze", {graph.integers({1})})});
  const std::string lengths = graph.input("length", OnnxGraph::kInt64, {"batch"});
  return graph("LessOrEqual", {counts, graph("Unsqueeze", {lengths, graph.integers({1})})});
}

// A mean far from 0 needs more digits than one float32 has, so it is taken off in two parts.
std::string standardized(OnnxGraph& graph, const std::string& x, const Standardization& scaling, bool is_image) {
  Shape shape{std::ssize(scaling.mean)};
  if (is_image) shape.resize(3, 1);
  HostTensor mean{shape, {}};
  HostTensor rest = mean;
  HostTensor deviation = mean;
  for (size_t i = 0; i < scaling.mean.size(); ++i) {
    rest.values.push_back(static_cast<float>(scaling.mean[i] - mean.values.emplace_back(scaling.mean[i])));
    deviation.values.push_back(static_cast<float>(scaling.deviation[i]));
  }
  const std::string centered =
      graph("Sub", {graph("Sub", {x, graph.constant(mean, "mean")}), graph.constant(rest, "mean_rest")});
  return graph("Div", {centered, graph.constant(deviation, "deviation")});
}

OnnxGraph::Dimensions dimensions_of(const Shape& example, bool has_free_steps) {
  OnnxGraph::Dimensions dimensions{"batch"};
  dimensions.insert(dimensions.end(), example.begin(), example.end());
  if (has_free_steps) dimensions[1] = "steps";
  return dimensions;
}

// Padding becomes 0, whatever it held.
OnnxFlow add_inputs(const OnnxScope& scope, const Job& job, const Shape& example) {
  OnnxGraph& graph = scope.graph;
  const Schema& schema = job.schema;
  const bool tokens = job.model.takes_tokens();
  const bool is_sequence = tokens || example.size() == 2;
  const auto type = tokens ? OnnxGraph::kInt64 : schema.has_pixels ? OnnxGraph::kUint8 : OnnxGraph::kFloat;
  std::string x = graph.input("input", type, dimensions_of(example, is_sequence && job.model.takes_any_width));
  if (schema.has_pixels) x = graph("Mul", {graph("Cast", {x}, {{"to", OnnxGraph::kFloat}}), graph.scalar(kPixelScale)});
  if (schema.scaling) x = standardized(graph, x, schema.scaling, example.size() == 3);
  if (!is_sequence) return {x};
  const std::string valid = valid_steps(graph, x, schema.has_lengths);
  const OnnxFlow flow{x, graph("Unsqueeze", {valid, graph.integers({2})})};
  return flow.with(tokens ? graph("Where", {valid, x, graph.integers({0})}) : scope.masked(flow));
}

Metadata names_of(const Schema& schema) {
  Metadata metadata;
  for (const auto& [key, names] : {std::pair{"features", schema.features}, {"classes", schema.classes}}) {
    if (!names.empty())
      metadata[key] = nlohmann::json(names).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  return metadata;
}

// Runtimes fail on a batch without steps, so such a batch gets one step of padding.
OnnxFlow with_a_step(OnnxGraph& graph, const OnnxFlow& flow) {
  const std::string lacking =
      graph("Cast", {graph("Equal", {steps_of(graph, flow.values), graph.integers({0})})}, {{"to", OnnxGraph::kInt64}});
  const auto padded = [&](const std::string& x) {
    const std::string shape = graph(
        "Concat", {graph("Shape", {x}, {{"end", 1}}), lacking, graph("Shape", {x}, {{"start", 2}})}, {{"axis", 0}});
    return graph("Concat", {x, graph("CastLike", {graph("ConstantOfShape", {shape}), x})}, {{"axis", 1}});
  };
  return {padded(flow.values), padded(flow.valid)};
}

OnnxFlow predictions(OnnxGraph& graph, const Job& job, OnnxFlow flow, bool is_image, bool probabilities) {
  if (probabilities && job.loss.takes_classes) {
    flow.values = graph("Softmax", {flow.values}, {{"axis", job.schema.format > 1 ? flow.channel_axis() : -1}});
  } else if (probabilities) {
    flow.values = graph("Sigmoid", {flow.values});
  }
  const Standardization& scaling = job.schema.target_scaling;
  if (!scaling) return flow;
  const auto constant = [&](const std::vector<double>& figures, const char* name) {
    Shape shape{std::ssize(figures)};
    if (is_image) shape.resize(3, 1);
    return graph.constant({shape, {figures.begin(), figures.end()}}, name);
  };
  const std::string stretched = graph("Mul", {flow.values, constant(scaling.deviation, "target_deviation")});
  return flow.with(graph("Add", {stretched, constant(scaling.mean, "target_mean")}));
}

}  // namespace

void export_onnx(const World& world, const Job& job, const Shape& example, const std::filesystem::path& file,
                 const ExportOptions& options) {
  // Planning one example checks the weights against the model, and gives the output's shape.
  Shape one = example;
  one.insert(one.begin(), 1);
  const Rank rank(world, DeviceChoice::cpu);
  const Predictor planned(rank, job, {array_in_memory(one, std::vector<float>(element_count(one)))},
                          options.probabilities);
  world.together([&] {
    if (!world.is_root()) return;
    if (file.extension() != ".onnx") refuse("the output {} must end in .onnx", file.string());
    const NamedTensors weights = read_weights(job.settings.init_file, planned.parameters());
    OnnxGraph graph;
    const OnnxScope scope{graph, weights, options.forms};
    const OnnxFlow input = add_inputs(scope, job, example);
    const bool has_free_steps = !input.valid.empty() && job.model.takes_any_width;
    const OnnxFlow flow = scope.apply(job.model.named(""), has_free_steps ? with_a_step(graph, input) : input);
    const Shape output(planned.shape().begin() + 1, planned.shape().end());
    std::string values = scope.masked(predictions(graph, job, flow, output.size() == 3, options.probabilities));
    const bool keeps_free_steps = has_free_steps && !flow.valid.empty();
    if (keeps_free_steps)
      values = graph("Slice", {values, graph.integers({0}), steps_of(graph, input.values), graph.integers({1})});
    graph.output("output", values, OnnxGraph::kFloat, dimensions_of(output, keeps_free_steps));
    write_file(file, graph.model(names_of(job.schema)));
  });
}

}  // namespace lockstep
