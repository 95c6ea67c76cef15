#include "runtime/saved_model/graph_json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

// In the order of DType.
constexpr std::array<std::string_view, 4> kTypeNames{"float32", "bfloat16", "int32", "uint8"};

Json type_json(DType type) { return kTypeNames.at(static_cast<size_t>(type)); }

DType read_type(const Json& json) {
  const auto name = json.get<std::string>();
  const auto* found = std::ranges::find(kTypeNames, name);
  if (found == kTypeNames.end()) refuse("there is no type named '{}'", name);
  return static_cast<DType>(found - kTypeNames.begin());
}

// As text, since JSON's numbers have no infinity.
Json float_json(float value) { return fmt::format("{}", value); }

float read_float(const Json& json) {
  const auto text = json.get<std::string>();
  float value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc())
    refuse("'{}' is no float", text);
  return value;
}

// A number, or [constant, per_example] and then per_step and per_row for each axis.
Json size_json(const FreeSize& size) {
  if (size.is_fixed()) return size.constant;
  Shape terms{size.constant, size.per_example};
  for (const auto& [axis, slope] : size.slopes) {
    terms.resize(2 + 2 * axis);
    terms.insert(terms.end(), {slope.per_step, slope.per_row});
  }
  return terms;
}

FreeSize read_size(const Json& json) {
  if (!json.is_array()) return {json.get<int64_t>()};
  const auto term = [&](size_t index) { return json.at(index).get<int64_t>(); };
  FreeSize size{term(0), term(1)};
  for (size_t axis = 0; 2 + 2 * axis < json.size(); ++axis) {
    const FreeSize::Slope slope{term(2 + 2 * axis), term(3 + 2 * axis)};
    if (slope != FreeSize::Slope{}) size.slopes[axis] = slope;
  }
  return size;
}

Json initializer_json(const Initializer& how) {
  return {{"normal", how.kind == Initializer::Kind::normal},
          {"scale", float_json(how.scale)},
          {"fixed_begin", how.fixed_begin},
          {"fixed_end", how.fixed_end},
          {"fixed_value", float_json(how.fixed_value)}};
}

Initializer read_initializer(const Json& json) {
  return {json.at("normal").get<bool>() ? Initializer::Kind::normal : Initializer::Kind::uniform,
          read_float(json.at("scale")), json.at("fixed_begin").get<int64_t>(), json.at("fixed_end").get<int64_t>(),
          read_float(json.at("fixed_value"))};
}

// One key, which names the attribute's type.
struct AttributeWriter {
  FreeShape sizes;

  Json operator()(int64_t /*value*/) const { return {{"integer", size_json(sizes.at(0))}}; }
  Json operator()(float value) const { return {{"float", float_json(value)}}; }
  Json operator()(const std::string& text) const { return {{"text", text}}; }
  Json operator()(DType type) const { return {{"type", type_json(type)}}; }
  Json operator()(const Initializer& how) const { return {{"initializer", initializer_json(how)}}; }
  Json operator()(const Shape& /*shape*/) const {
    Json entries = Json::array();
    for (const FreeSize& size : sizes) entries.push_back(size_json(size));
    return {{"shape", entries}};
  }
};

void read_attribute(const std::string& name, const Json& json, SavedOperation& op) {
  Attribute& attribute = op.attributes[name];
  FreeShape sizes;
  if (json.contains("float")) {
    attribute = read_float(json["float"]);
  } else if (json.contains("text")) {
    attribute = json["text"].get<std::string>();
  } else if (json.contains("type")) {
    attribute = read_type(json["type"]);
  } else if (json.contains("initializer")) {
    attribute = read_initializer(json["initializer"]);
  } else if (json.contains("integer")) {
    attribute = sizes.emplace_back(read_size(json["integer"])).constant;
  } else {
    Shape shape;
    for (const Json& entry : json.at("shape")) shape.push_back(sizes.emplace_back(read_size(entry)).constant);
    attribute = shape;
  }
  if (!std::ranges::all_of(sizes, &FreeSize::is_fixed)) op.free[name] = sizes;
}

// Operands go by their names, so that a kind may gain one.
Json operation_json(const SavedOperation& op) {
  Json operands = Json::object(), attributes = Json::object();
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (op.operands[i] != kNoValue) operands[op.kind->operands[i].name] = op.operands[i];
  }
  for (const auto& [name, value] : op.attributes)
    attributes[name] = std::visit(AttributeWriter{op.sizes_of(name)}, value);
  return {{"name", op.kind->name}, {"layer", op.layer}, {"operands", operands}, {"attributes", attributes}};
}

SavedOperation read_operation(const Json& json) {
  SavedOperation op{&operation_kind(json.at("name").get<std::string>()), {}, {}, json.at("layer").get<std::string>()};
  const Json& operands = json.at("operands");
  for (const OperandRule& rule : op.kind->operands) op.operands.push_back(operands.value(rule.name, kNoValue));
  if (op.operands.size() - std::ranges::count(op.operands, kNoValue) != operands.size())
    refuse("{} has an operand that this version lacks", op.kind->name);
  for (const auto& entry : json.at("attributes").items()) read_attribute(entry.key(), entry.value(), op);
  return op;
}

Json axis_json(const StepAxis& axis) {
  Json json{{"least_steps", axis.least}, {"input", axis.input}};
  if (axis.most < StepAxis::kUnbounded) json["most_steps"] = axis.most;
  return json;
}

StepAxis read_axis(const Json& json) {
  return {json.at("least_steps").get<int64_t>(), json.value("most_steps", StepAxis::kUnbounded),
          json.value("input", size_t{0})};
}

Json graph_json(const SavedGraph& graph) {
  Json json{{"compute_type", type_json(graph.options.compute_type)},
            {"training", graph.options.training},
            {"outputs", graph.outputs}};
  Json& axes = json["axes"] = Json::array();
  for (const StepAxis& axis : graph.axes) axes.push_back(axis_json(axis));
  Json& operations = json["operations"] = Json::array();
  for (const SavedOperation& op : graph.operations) operations.push_back(operation_json(op));
  return json;
}

SavedGraph read_graph(const Json& json) {
  SavedGraph graph{.options = {read_type(json.at("compute_type")), json.at("training").get<bool>()},
                   .outputs = json.at("outputs").get<std::vector<int>>()};
  if (json.value("least_steps", 0) > 0) graph.axes.push_back(read_axis(json));  // as version 1 has its one axis
  for (const Json& axis : json.value("axes", Json::array())) graph.axes.push_back(read_axis(axis));
  for (const Json& op : json.at("operations")) graph.operations.push_back(read_operation(op));
  return graph;
}

}  // namespace

void to_json(Json& json, const SavedFunction& function) {
  json = {{"graphs", Json::array()}, {"obstacle", function.obstacle}};
  for (const SavedGraph& graph : function.graphs) json["graphs"].push_back(graph_json(graph));
}

void from_json(const Json& json, SavedFunction& function) {
  function = {.obstacle = json.at("obstacle").get<std::string>()};
  for (const Json& graph : json.at("graphs")) function.graphs.push_back(read_graph(graph));
}

}  // namespace lockstep
