#include "runtime/export/onnx_export.hpp"

#include "comm/world/abort.hpp"
#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "runtime/export/layer_forms.hpp"
#include "runtime/export/onnx_inputs.hpp"
#include "runtime/inference/predictor.hpp"
#include "runtime/replica/weight_files.hpp"

namespace lockstep {
namespace {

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

OnnxGraph::Type output_type(const Job& job) {
  return job.schema.target_scaling.outgrows_float32() ? OnnxGraph::kDouble : OnnxGraph::kFloat;
}

OnnxFlow predictions(OnnxGraph& graph, const Job& job, OnnxFlow flow, bool is_image, bool probabilities) {
  if (probabilities && job.loss.takes_classes) {
    flow.values = graph("Softmax", {flow.values}, {{"axis", job.schema.format > 1 ? flow.channel_axis() : -1}});
  } else if (probabilities) {
    flow.values = graph("Sigmoid", {flow.values});
  }
  const Standardization& scaling = job.schema.target_scaling;
  if (!scaling) return flow;
  Shape shape{std::ssize(scaling.mean)};
  if (is_image) shape.resize(3, 1);
  const std::string stretched = graph(
      "Mul",
      {flow.values, graph.constant({shape, {scaling.deviation.begin(), scaling.deviation.end()}}, "target_deviation")});
  const std::string widened = graph("Cast", {stretched}, {{"to", output_type(job)}});
  return flow.with(
      graph("Add", {widened, graph("CastLike", {graph.doubles(shape, scaling.mean, "target_mean"), widened})}));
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
    if (output.size() == 3 && job.schema.layout == ImageLayout::channels_last)
      values = graph("Transpose", {values}, {{"perm", Shape{0, 2, 3, 1}}});
    const bool keeps_free_steps = has_free_steps && !flow.valid.empty();
    if (keeps_free_steps)
      values = graph("Slice", {values, graph.integers({0}), steps_of(graph, input.values), graph.integers({1})});
    graph.output("output", values, output_type(job), dimensions_of(output, keeps_free_steps));
    write_file(file, graph.model(names_of(job.schema)));
    if (const auto feature = feature_past_float32(job.schema))
      print_warning(fmt::format("the input of {} is float64, since float32 would blur the values of {}", file.string(),
                                *feature));
  });
}

}  // namespace lockstep
