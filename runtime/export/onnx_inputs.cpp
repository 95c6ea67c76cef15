#include "runtime/export/onnx_inputs.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cfloat>
#include <cmath>

#include "runtime/data/labels/categories.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/export/forms/forms.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

// [batch, 1] as int64
std::string lengths_of(OnnxGraph& graph, const std::string& x, bool has_lengths) {
  const std::string steps = onnx_size(graph, x, 1);
  const std::string lengths = has_lengths
                                  ? graph("Clip", {graph.input("length", OnnxGraph::kInt64, {"batch"}),
                                                   graph.integer(0), graph("Squeeze", {steps, graph.integers({0})})})
                                  : graph("Expand", {steps, onnx_size(graph, x, 0)});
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
std::string with_checked_steps(OnnxGraph& graph, const std::string& x, const SavedGraph& saved) {
  const std::string steps = onnx_size(graph, x, 1);
  const std::string is_wrong = graph("Or", {graph("Less", {steps, graph.integers({saved.least_steps})}),
                                            graph("Greater", {steps, graph.integers({saved.most_steps})})});
  const std::string checked = graph("Gather", {steps, graph("Where", {is_wrong, steps, graph.integers({0})})});
  return graph("Slice", {x, graph.integers({0}), checked, graph.integers({1})});
}

// x [batch, steps, features]
OnnxInputs sequences(OnnxGraph& graph, std::string x, OnnxGraph::Type type, bool has_lengths, const SavedGraph& saved) {
  const std::string lengths = lengths_of(graph, x, has_lengths);
  const std::string batch = onnx_size(graph, x, 0), steps = onnx_size(graph, x, 1);
  if (has_lengths) x = graph("Where", {onnx_valid_steps(graph, lengths, steps), x, onnx_number(graph, 0, type)});
  const bool may_be_empty = saved.has_free_steps() && saved.least_steps == 1;
  if (may_be_empty) x = with_a_step(graph, x);
  if (saved.has_free_steps() && (saved.least_steps > 1 || saved.most_steps < SavedGraph::kUnbounded))
    x = with_checked_steps(graph, x, saved);
  return {{{x, {0, 1, 2}, type}, {lengths, {0, 1}, OnnxGraph::kInt64}},
          batch,
          onnx_size(graph, x, 1),
          may_be_empty ? steps : ""};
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
    const std::string copies = graph_("Gather", {x, graph_.integers(places)}, {{"axis", 1}});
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
std::vector<double> fillings_of(const Job& job) {
  if (job.missing.action == Missing::Action::mean) return means_of(job.schema);
  if (job.missing.action == Missing::Action::fill && !job.schema.columns.empty()) return {job.missing.fill};
  return {};
}

std::string as_json(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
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

OnnxInputs add_inputs(OnnxGraph& graph, const Job& job, const Shape& example, const SavedGraph& saved) {
  const Schema& schema = job.schema;
  const bool tokens = job.model.takes_tokens();
  const bool is_sequence = tokens || example.size() == 2;
  const bool is_image = example.size() == 3;
  const Preparer preparer(graph, feature_past_float32(schema).has_value());
  const bool is_deep = schema.levels == Levels::words;
  const auto level_type = is_deep ? OnnxGraph::kUint16 : OnnxGraph::kUint8;
  const auto type = tokens ? OnnxGraph::kInt64 : schema.has_pixels ? level_type : preparer.type();
  const bool has_channels_last = is_image && schema.layout == ImageLayout::channels_last;
  Shape raw = schema.categories.empty() ? example : Shape{std::ssize(schema.features)};
  if (has_channels_last) raw = {example[1], example[2], example[0]};
  OnnxGraph::Dimensions dimensions{"batch"};
  dimensions.insert(dimensions.end(), raw.begin(), raw.end());
  if (saved.has_free_steps()) dimensions[1] = "steps";
  std::string x = graph.input("input", type, dimensions);
  if (tokens || raw.empty()) x = graph("Unsqueeze", {x, graph.integers({-1})});
  if (schema.has_pixels)
    x = graph("Mul",
              {graph("Cast", {x}, {{"to", OnnxGraph::kFloat}}), graph.scalar(is_deep ? kDeepPixelScale : kPixelScale)});
  if (has_channels_last) x = graph("Transpose", {x}, {{"perm", Shape{0, 3, 1, 2}}});
  if (!schema.categories.empty()) x = preparer.expanded(x, schema);
  if (const auto fillings = fillings_of(job); !fillings.empty() && !tokens && !is_image)
    x = preparer.filled(x, fillings);
  if (schema.scaling) x = preparer.standardized(x, schema.scaling, is_image);
  x = preparer.as_float32(x);
  if (is_sequence)
    return sequences(graph, x, tokens ? OnnxGraph::kInt64 : OnnxGraph::kFloat, schema.has_lengths, saved);
  return {{{x, is_image ? kChannelsFirst : Axes{0, 1}}}, onnx_size(graph, x, 0), graph.integers({0})};
}

Metadata names_of(const Schema& schema) {
  Metadata metadata;
  for (const auto& [key, names] : {std::pair{"features", schema.features}, {"classes", schema.classes}}) {
    if (!names.empty()) metadata[key] = as_json(names);
  }
  nlohmann::json categories;
  for (const auto& [feature, values] : schema.categories) categories[feature] = values;
  if (!categories.empty()) metadata["categories"] = as_json(categories);
  return metadata;
}

}  // namespace lockstep
