#include "runtime/export/onnx_export.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "kernels/system/warnings.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/export/forms/forms.hpp"
#include "runtime/export/layer_overrides.hpp"
#include "runtime/export/onnx_inputs.hpp"
#include "runtime/inference/predictor.hpp"
#include "runtime/replica/pass.hpp"
#include "runtime/saved_model/recording.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

// The outputs or their probabilities and, if those are sequences, the mask of their valid steps.
std::vector<Value> predictions(const Job& job, const Flow& output, bool probabilities) {
  Value values = cast(output.values, DType::f32);
  if (values.rank() == 4 && job.schema.format == 1) values = permute(values, kChannelsFirst);
  if (probabilities) values = job.loss.probabilities(values);
  const Value mask = output.lengths ? step_mask(output.lengths, values.shape()) : Value{};
  return {mask ? weigh(mask, values) : values, mask};
}

// With the axes in `order`. Those that follow the steps have names.
OnnxGraph::Dimensions output_dimensions(const SavedGraph& saved, const Axes& order) {
  const auto shape_at = [&](int64_t steps) {
    Graph graph(saved.options);
    return permuted(replay(saved, graph, {2, steps})[0].shape(), order);
  };
  const int64_t few = saved.least_steps, many = std::min(saved.most_steps, few + kMostStepsTried / 2);
  const Shape least = shape_at(few), most = shape_at(many);
  OnnxGraph::Dimensions dimensions(least.begin(), least.end());
  dimensions[0] = "batch";
  for (size_t axis = 1; axis < least.size(); ++axis) {
    if (least[axis] != most[axis])
      dimensions[axis] = least[axis] == few && most[axis] == many ? "steps" : fmt::format("output_size_{}", axis);
  }
  return dimensions;
}

// `columns` is the axis of the targets' features, counted from the last one.
std::string in_target_unit(OnnxGraph& graph, const std::string& x, const Standardization& scaling, size_t columns,
                           OnnxGraph::Type type) {
  Shape shape{std::ssize(scaling.mean)};
  shape.resize(columns + 1, 1);
  const HostTensor deviation{shape, {scaling.deviation.begin(), scaling.deviation.end()}};
  const std::string widened =
      graph("Cast", {graph("Mul", {x, graph.constant(deviation, "target_deviation")})}, {{"to", type}});
  return graph("Add", {widened, graph("CastLike", {graph.doubles(shape, scaling.mean, "target_mean"), widened})});
}

void add_output(Translation& to, const Schema& schema, const SavedGraph& saved, const std::vector<OnnxValue>& results,
                const std::string& given_steps) {
  OnnxGraph& graph = to.graph;
  const size_t rank = results[0].order.size();
  const bool has_channels_first = rank == 4 && schema.format > 1 && schema.layout != ImageLayout::channels_last;
  const Axes order = has_channels_first ? kChannelsFirst : in_order(static_cast<int>(rank));
  const OnnxGraph::Type type = schema.target_scaling.outgrows_float32() ? OnnxGraph::kDouble : OnnxGraph::kFloat;
  std::string x = to.as(results[0], order);
  if (schema.target_scaling) x = in_target_unit(graph, x, schema.target_scaling, has_channels_first ? 2 : 0, type);
  if (schema.target_scaling && !results[1].name.empty())
    x = graph("Where", {to.as(results[1], order, OnnxGraph::kBool), x, graph("CastLike", {graph.scalar(0), x})});
  const OnnxGraph::Dimensions dimensions = output_dimensions(saved, order);
  for (int64_t axis = 0; axis < std::ssize(dimensions) && !given_steps.empty(); ++axis) {
    if (dimensions[axis] == OnnxGraph::Dimensions::value_type("steps"))
      x = graph("Slice", {x, graph.integers({0}), given_steps, graph.integers({axis})});
  }
  graph.output("output", x, type, dimensions);
}

// `batch` is one example, as the model takes it.
std::string onnx_model(const Job& job, const Shape& example, const Spec& batch, const NamedTensors& weights,
                       const ExportOptions& options) {
  OperationForms forms = operation_forms();
  LayerOverrides overrides(options.forms);
  overrides.add_form(forms);
  const SavedGraph saved = record_graph({DType::f32, false}, steps_in(batch.shape), [&](Graph& graph, Sizes sizes) {
    const Flow output = overrides.trace(job.model, graph, model_inputs(graph, batch, sizes));
    std::vector<Value> outputs = predictions(job, output, options.probabilities);
    decompose_unknown(graph, [&](const Operation& op) { return forms.contains(op.name()); });
    return outputs;
  });
  OnnxGraph graph;
  const OnnxInputs inputs = add_inputs(graph, job, example, saved);
  Translation to(graph, weights, inputs.batch, inputs.steps);
  constexpr int64_t kSpareSteps = 8;  // so that no free size is 1
  const Sizes sizes{2, std::min(saved.most_steps, steps_in(batch.shape) + kSpareSteps)};
  add_output(to, job.schema, saved, to.run(saved, sizes, inputs.values, forms), inputs.given_steps);
  return graph.model(names_of(job.schema));
}

}  // namespace

void export_onnx(const World& world, const Job& job, const Shape& example, const std::filesystem::path& file,
                 const ExportOptions& options) {
  // Planning one example checks the weights against the model.
  Shape one = example;
  one.insert(one.begin(), 1);
  const DataSet set{array_in_memory(one, std::vector<float>(element_count(one)))};
  const Rank rank(world, DeviceChoice::cpu);
  const Predictor planned(rank, job, set, options.probabilities);
  world.together([&] {
    if (!world.is_root()) return;
    if (file.extension() != ".onnx") refuse("the output {} must end in .onnx", file.string());
    write_file(file, onnx_model(completed(job), example, input_batch(job.model, set, "", 1, DType::f32),
                                read_weights(job.settings.init_file, planned.parameters()), options));
    if (const auto feature = feature_past_float32(job.schema))
      warn(fmt::format("the input of {} is float64, since float32 would blur the values of {}", file.string(),
                       *feature));
  });
}

}  // namespace lockstep
