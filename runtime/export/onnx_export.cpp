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
#include "runtime/replica/example_trace.hpp"
#include "runtime/saved_model/recording.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

// For each head, the outputs or their probabilities and, if those are sequences, the mask of their valid steps.
std::vector<Value> predictions(const Job& job, const Flows& outputs, bool probabilities) {
  std::vector<Value> all;
  for (const Head& head : job.all_heads()) {
    const Flow& output = outputs.at(head.name);
    Value values = cast(output.values, DType::f32);
    if (values.rank() == 4 && job.schema.format == 1) values = permute(values, kChannelsFirst);
    if (probabilities && head.loss.probabilities) values = head.loss.probabilities(values);
    const Value mask = output.lengths ? step_mask(output.lengths, values.shape()) : Value{};
    all.insert(all.end(), {mask ? weigh(mask, values) : values, mask});
  }
  return all;
}

// Of that output of the graph, which the file calls `name`, with the axes in `order`. Those that follow steps have
// names.
OnnxGraph::Dimensions output_dimensions(const SavedGraph& saved, size_t output, const Axes& order,
                                        const std::string& name, const Names& step_names) {
  const auto shape_at = [&](const Shape& steps) {
    Graph graph(saved.options);
    return permuted(replay(saved, graph, {2, steps})[output].shape(), order);
  };
  const Shape few = least_steps(saved.axes), least = shape_at(few);
  OnnxGraph::Dimensions dimensions(least.begin(), least.end());
  dimensions[0] = "batch";
  for (size_t axis = 0; axis < few.size(); ++axis) {
    Shape many = few;
    many[axis] = std::min(saved.axes[axis].most, few[axis] + kMostStepsTried / 2);
    const Shape most = shape_at(many);
    for (size_t i = 1; i < least.size(); ++i) {
      if (least[i] == most[i]) continue;
      const bool is_steps =
          least[i] == few[axis] && most[i] == many[axis] && std::holds_alternative<int64_t>(dimensions[i]);
      dimensions[i] = is_steps ? step_names[axis] : fmt::format("{}_size_{}", name, i);
    }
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

// How the file lays out an output of that rank.
Axes output_order(const Schema& schema, size_t rank) {
  const bool has_channels_first = rank == 4 && schema.format > 1 && schema.layout != ImageLayout::channels_last;
  return has_channels_first ? kChannelsFirst : in_order(static_cast<int>(rank));
}

// As `predict` writes it. `mask` has no name unless the values are sequences.
OnnxValue finished_output(Translation& to, const Schema& schema, const OnnxValue& values, const OnnxValue& mask) {
  OnnxGraph& graph = to.graph;
  const Standardization& scaling = schema.target_scaling;
  const Axes order = output_order(schema, values.order.size());
  const OnnxGraph::Type type = scaling.outgrows_float32() ? OnnxGraph::kDouble : OnnxGraph::kFloat;
  std::string x = to.as(values, order);
  if (scaling) x = in_target_unit(graph, x, scaling, order == kChannelsFirst ? 2 : 0, type);
  if (scaling && !mask.name.empty())
    x = graph("Where", {to.as(mask, order, OnnxGraph::kBool), x, graph("CastLike", {graph.scalar(0), x})});
  return {x, order, type};
}

// Takes off the step that a batch without any was given.
std::string with_given_steps(OnnxGraph& graph, std::string x, const OnnxGraph::Dimensions& dimensions,
                             const Names& step_names, const Names& given_steps) {
  for (size_t axis = 0; axis < step_names.size(); ++axis) {
    for (int64_t i = 0; i < std::ssize(dimensions) && !given_steps[axis].empty(); ++i) {
      if (dimensions[i] == OnnxGraph::Dimensions::value_type(step_names[axis]))
        x = graph("Slice", {x, graph.integers({0}), given_steps[axis], graph.integers({i})});
    }
  }
  return x;
}

// At which no free size is 1.
Sizes ample_sizes(const std::vector<StepAxis>& trained, const SavedGraph& saved) {
  constexpr int64_t kSpareSteps = 8;
  Sizes sizes{2};
  for (size_t axis = 0; axis < trained.size(); ++axis)
    sizes.steps.push_back(std::min(saved.axes[axis].most, trained[axis].least + kSpareSteps));
  return sizes;
}

// `set` gives the shapes of the inputs.
std::string onnx_model(const Job& job, const DataSet& set, const NamedTensors& weights, const ExportOptions& options) {
  OperationForms forms = operation_forms();
  LayerOverrides overrides(options.forms);
  overrides.add_form(forms);
  const Names heads = job.head_names();
  const ModelInputs inputs(job.model, set, heads, DType::f32);
  const SavedGraph saved = record_graph({DType::f32, false}, inputs.axes(), [&](Graph& graph, const Sizes& sizes) {
    const Flows flows = overrides.trace(job.model, graph, inputs.add_to(graph, sizes), heads);
    std::vector<Value> outputs = predictions(job, flows, options.probabilities);
    decompose_unknown(graph, [&](const Operation& op) { return forms.contains(op.name()); });
    return outputs;
  });
  OnnxGraph graph;
  const OnnxNames names(graph, job, inputs);
  const OnnxInputs given = add_inputs(graph, names, job, set, inputs, saved.axes);
  Translation to(graph, weights, given.batch, given.steps);
  const std::vector<OnnxValue> results = to.run(saved, ample_sizes(inputs.axes(), saved), given.values, forms);
  for (size_t i = 0; i < heads.size(); ++i) {
    const std::string& name = names.outputs.at(heads[i]);
    const OnnxValue x = finished_output(to, job.schema.of_head(heads[i]), results[2 * i], results[2 * i + 1]);
    const OnnxGraph::Dimensions dimensions = output_dimensions(saved, 2 * i, x.order, name, names.steps);
    graph.output(name, with_given_steps(graph, x.name, dimensions, names.steps, given.given_steps), x.type, dimensions);
  }
  return graph.model(metadata_of(job));
}

void warn_of_float64(const Schema& schema, const std::filesystem::path& file) {
  for (const std::string& name : names_of_parts(schema.inputs)) {
    if (const auto feature = feature_past_float32(schema.of_input(name))) {
      warn(fmt::format("the input{} of {} is float64, since float32 would blur the values of {}",
                       name.empty() ? "" : " " + shown(name), file.string(), *feature));
    }
  }
}

}  // namespace

void export_onnx(const World& world, const Job& job, const Shape& example, const std::filesystem::path& file,
                 const ExportOptions& options) {
  const Job described = completed(job);
  const DataSet set = stand_in_set(described.schema, example);
  // Planning one example checks the weights against the model.
  const Rank rank(world, DeviceChoice::cpu);
  const Predictor planned(rank, described, set, options.probabilities);
  world.together([&] {
    if (!world.is_root()) return;
    if (file.extension() != ".onnx") refuse("the output {} must end in .onnx", file.string());
    write_file(file, onnx_model(described, set, read_weights(job.settings.init_file, planned.parameters()), options));
    warn_of_float64(described.schema, file);
  });
}

}  // namespace lockstep
