#include "runtime/export/onnx_inputs.hpp"

#include <fmt/format.h>

#include <array>
#include <cfloat>
#include <cmath>

#include "runtime/data/labels/categories.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/export/forms/forms.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

// [batch, 1] as int64. `name` is that of the file's input, or empty if all steps are valid.
std::string lengths_of(OnnxGraph& graph, const std::string& x, const std::string& name) {
  const std::string steps = onnx_size(graph, x, 1);
  const std::string lengths = name.empty()
                                  ? graph("Expand", {steps, onnx_size(graph, x, 0)})
                                  : graph("Clip", {graph.input(name, OnnxGraph::kInt64, {"batch"}), graph.integer(0),
                                                   graph("Squeeze", {steps, graph.integers({0})})});
  return graph("Unsqueeze", {lengths, graph.integers({1})});
}

// Runtimes fail on a batch without steps, so such a batch gets one step of padding.
std::string with_a_step(OnnxGraph& graph, const std::string& x) {
  const std::string lacking =
      graph("Cast", {graph("Equal", {onnx_size(graph, x, 1), graph.integers({0})})}, {{"to", OnnxGraph::kInt64}});
  const std::string shape = graph("Concat", {onnx_size(graph, x, 0), lacking, onnx_size(graph, x, 2)}, {{"axis", 0}});
  return graph("Concat", {x, graph("CastLike", {graph("ConstantOfShape", {shape}), x})}, {{"axis", 1}});
}

// ONNX has no assertion. Steps that the graph does not hold for become an index out of bounds, at which runtimes fail.
std::string with_checked_steps(OnnxGraph& graph, const std::string& x, const StepAxis& axis) {
  const std::string steps = onnx_size(graph, x, 1);
  const std::string is_wrong = graph("Or", {graph("Less", {steps, graph.integers({axis.least})}),
                                            graph("Greater", {steps, graph.integers({axis.most})})});
  const std::string checked = graph("Gather", {steps, graph("Where", {is_wrong, steps, graph.integers({0})})});
  return graph("Slice", {x, graph.integers({0}), checked, graph.integers({1})});
}

bool may_be_empty(const StepAxis& axis) { return axis.is_free() && axis.least == 1; }

// [batch, steps, features] -> the values and their lengths
std::array<OnnxValue, 2> sequences(OnnxGraph& graph, OnnxValue given, const std::string& lengths_name,
                                   const StepAxis& axis) {
  std::string& x = given.name;
  const std::string lengths = lengths_of(graph, x, lengths_name);
  if (!lengths_name.empty())
    x = graph("Where",
              {onnx_valid_steps(graph, lengths, onnx_size(graph, x, 1)), x, onnx_number(graph, 0, given.type)});
  if (may_be_empty(axis)) x = with_a_step(graph, x);
  if (axis.is_free() && (axis.least > 1 || axis.most < StepAxis::kUnbounded)) x = with_checked_steps(graph, x, axis);
  return {given, OnnxValue{lengths, {0, 1}, OnnxGraph::kInt64}};
}

// Whether rounding a raw feature to float32 would move it by a noticeable share of its spread, as for time stamps.
bool needs_float64(double mean, double deviation) {
  const double size = std::abs(mean);
  const auto rounded = static_cast<float>(size);
  if (deviation == 1 && rounded == size && size < kLargestWholeNumber) return false;  // a constant
  const double error = (std::nextafter(rounded, INFINITY) - rounded) / 2;
  // Below that size whole numbers are exact, and most such features, like years, are whole.
  return error > (size < kLargestWholeNumber ? 1e-3 : 1e-5) * deviation;
}

// The arithmetic before the first layer, in the input's own precision.
class Preparer {
 public:
  Preparer(OnnxGraph& graph, bool is_float64) : graph_(graph), is_float64_(is_float64) {}

  OnnxGraph::Type type() const { return is_float64_ ? OnnxGraph::kDouble : OnnxGraph::kFloat; }

  // Each category's code becomes a 0 or 1 for each of its values.
  std::string expanded(const std::string& x, const Schema& schema) const {
    Shape places;
    Shape are_flags;
    std::vector<double> codes;
    for (const auto& [place, code] : expanded_features(schema)) {
      places.push_back(place);
      are_flags.push_back(code ? 1 : 0);
      codes.push_back(code.value_or(0));
    }
    const std::string copies = graph_("Gather", {x, graph_.integers(places)}, {{"axis", -1}});
    const std::string matches = graph_("Equal", {copies, constant({std::ssize(codes)}, codes, "category_code")});
    const std::string is_flag = graph_("Cast", {graph_.integers(are_flags)}, {{"to", OnnxGraph::kBool}});
    return graph_("Where", {is_flag, graph_("Cast", {matches}, {{"to", type()}}), copies});
  }

  // `values` has one for each feature, or one for all.
  std::string filled(const std::string& x, const std::vector<double>& values) const {
    const std::string is_finite = graph_("LessOrEqual", {graph_("Abs", {x}), constant({}, {FLT_MAX}, "largest")});
    return graph_("Where", {is_finite, x, constant({std::ssize(values)}, values, "fill")});
  }

  std::string standardized(std::string x, const Standardization& scaling, bool is_image) const {
    Shape shape{std::ssize(scaling.mean)};
    if (is_image) shape.resize(3, 1);
    x = graph_("Sub", {x, constant(shape, scaling.mean, "mean")});
    if (!is_float64_) {
      // A mean far from 0 needs more digits than one float32 has, so it is taken off in two parts.
      std::vector<double> rest = scaling.mean;
      for (double& mean : rest) mean -= static_cast<float>(mean);
      x = graph_("Sub", {x, constant(shape, rest, "mean_rest")});
    }
    return graph_("Div", {x, constant(shape, scaling.deviation, "deviation")});
  }

  std::string as_float32(const std::string& x) const {
    return is_float64_ ? graph_("Cast", {x}, {{"to", OnnxGraph::kFloat}}) : x;
  }

 private:
  std::string constant(const Shape& shape, const std::vector<double>& values, const std::string& stem) const {
    return is_float64_ ? graph_.doubles(shape, values, stem)
                       : graph_.constant({shape, {values.begin(), values.end()}}, stem);
  }

  OnnxGraph& graph_;
  bool is_float64_;
};

// What `predict` puts in the place of a gap, if anything.
std::vector<double> fillings_of(const Missing& missing, const Schema& schema) {
  if (missing.action == Missing::Action::mean) return means_of(schema);
  if (missing.action == Missing::Action::fill && !schema.columns.empty()) return {missing.fill};
  return {};
}

// Declares that input as `name`, with the dimension `steps` unless that is empty, and makes it what the model takes.
OnnxValue prepared_input(OnnxGraph& graph, const Job& job, const std::string& input, const Shape& example,
                         const std::string& name, const std::string& steps) {
  const Schema& schema = job.schema.of_input(input);
  const bool tokens = job.model.takes_tokens(input);
  const bool is_image = example.size() == 3;
  const Preparer preparer(graph, feature_past_float32(schema).has_value());
  const bool is_deep = schema.levels == Levels::words;
  const auto level_type = is_deep ? OnnxGraph::kUint16 : OnnxGraph::kUint8;
  const auto type = tokens ? OnnxGraph::kInt64 : schema.has_pixels ? level_type : preparer.type();
  const bool has_channels_last = is_image && schema.layout == ImageLayout::channels_last;
  Shape raw = example;
  if (!schema.categories.empty()) raw.back() = std::ssize(schema.features);
  if (has_channels_last) raw = {example[1], example[2], example[0]};
  OnnxGraph::Dimensions dimensions{"batch"};
  dimensions.insert(dimensions.end(), raw.begin(), raw.end());
  if (!steps.empty()) dimensions[1] = steps;
  std::string x = graph.input(name, type, dimensions);
  if (tokens || raw.empty()) x = graph("Unsqueeze", {x, graph.integers({-1})});
  if (schema.has_pixels)
    x = graph("Mul",
              {graph("Cast", {x}, {{"to", OnnxGraph::kFloat}}), graph.scalar(is_deep ? kDeepPixelScale : kPixelScale)});
  if (has_channels_last) x = graph("Transpose", {x}, {{"perm", Shape{0, 3, 1, 2}}});
  if (!schema.categories.empty()) x = preparer.expanded(x, schema);
  if (const auto fillings = fillings_of(job.missing, schema); !fillings.empty() && !tokens && !is_image)
    x = preparer.filled(x, fillings);
  if (schema.scaling) x = preparer.standardized(x, schema.scaling, is_image);
  x = preparer.as_float32(x);
  if (tokens) return {x, {0, 1, 2}, OnnxGraph::kInt64};
  return {x, is_image ? kChannelsFirst : example.size() == 2 ? Axes{0, 1, 2} : Axes{0, 1}};
}

}  // namespace

std::optional<std::string> feature_past_float32(const Schema& schema) {
  if (schema.has_pixels) return std::nullopt;
  const Standardization& scaling = schema.scaling;
  const std::vector<ExpandedFeature> all = expanded_features(schema);
  for (const auto& [place, code] : all) {
    if (std::abs(code.value_or(0)) >= kLargestWholeNumber) return shown(schema.features[place]);
  }
  for (size_t i = 0; i < scaling.mean.size(); ++i) {
    if (needs_float64(scaling.mean[i], scaling.deviation[i]))
      return all.size() == scaling.mean.size() ? shown(schema.features[all[i].place]) : fmt::format("feature {}", i);
  }
  return std::nullopt;
}

OnnxInputs add_inputs(OnnxGraph& graph, const OnnxNames& names, const Job& job, const DataSet& set,
                      const ModelInputs& inputs, const std::vector<StepAxis>& axes) {
  OnnxInputs added;
  for (const ModelInputs::Input& input : inputs.all()) {
    const bool has_free_steps = input.axis && axes[*input.axis].is_free();
    const OnnxValue x = prepared_input(graph, job, input.name, set.of_input(input.name).input->example_shape(),
                                       names.inputs.at(input.name), has_free_steps ? names.steps[*input.axis] : "");
    if (added.batch.empty()) added.batch = onnx_size(graph, x.name, 0);
    if (!input.axis) {
      added.values.push_back(x);
      continue;
    }
    const StepAxis& axis = axes[*input.axis];
    const auto [values, lengths] = sequences(graph, x, names.lengths.at(input.name), axis);
    added.values.insert(added.values.end(), {values, lengths});
    if (*input.axis < added.steps.size()) continue;
    added.steps.push_back(onnx_size(graph, values.name, 1));
    added.given_steps.push_back(may_be_empty(axis) ? onnx_size(graph, x.name, 1) : "");
  }
  return added;
}

}  // namespace lockstep
