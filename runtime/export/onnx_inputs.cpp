#include "runtime/export/onnx_inputs.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cfloat>
#include <cmath>

#include "runtime/data/labels/categories.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/formats/words/names.hpp"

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

OnnxGraph::Dimensions dimensions_of(const Shape& example, bool has_free_steps) {
  OnnxGraph::Dimensions dimensions{"batch"};
  dimensions.insert(dimensions.end(), example.begin(), example.end());
  if (has_free_steps) dimensions[1] = "steps";
  return dimensions;
}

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

OnnxFlow add_inputs(const OnnxScope& scope, const Job& job, const Shape& example) {
  OnnxGraph& graph = scope.graph;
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
  std::string x = graph.input("input", type, dimensions_of(raw, is_sequence && job.model.takes_any_width));
  if (schema.has_pixels)
    x = graph("Mul",
              {graph("Cast", {x}, {{"to", OnnxGraph::kFloat}}), graph.scalar(is_deep ? kDeepPixelScale : kPixelScale)});
  if (has_channels_last) x = graph("Transpose", {x}, {{"perm", Shape{0, 3, 1, 2}}});
  if (!schema.categories.empty()) x = preparer.expanded(x, schema);
  if (const auto fillings = fillings_of(job); !fillings.empty() && !tokens && !is_image)
    x = preparer.filled(x, fillings);
  if (schema.scaling) x = preparer.standardized(x, schema.scaling, is_image);
  x = preparer.as_float32(x);
  if (!is_sequence) return {x};
  const std::string valid = valid_steps(graph, x, schema.has_lengths);
  const OnnxFlow flow{x, graph("Unsqueeze", {valid, graph.integers({2})})};
  return flow.with(tokens ? graph("Where", {valid, x, graph.integers({0})}) : scope.masked(flow));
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
