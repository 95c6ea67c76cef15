#include "runtime/export/onnx_names.hpp"

#include <nlohmann/json.hpp>

#include "runtime/data/expressions/definitions.hpp"

namespace lockstep {
namespace {

// Such as tracks_length, or length for an input without a name.
std::string of_input(const std::string& input, const std::string& word) {
  return input.empty() ? word : input + "_" + word;
}

}  // namespace

// Where two would share a name, an input keeps it before an output, and an output before lengths.
OnnxNames::OnnxNames(OnnxGraph& graph, const Job& job, const ModelInputs& model_inputs) {
  for (const ModelInputs::Input& input : model_inputs.all()) {
    inputs[input.name] = graph.reserve(input.name.empty() ? "input" : input.name);
    if (input.axis == steps.size()) steps.push_back(of_input(input.name, "steps"));
  }
  for (const std::string& head : job.head_names()) outputs[head] = graph.reserve(head.empty() ? "output" : head);
  for (const ModelInputs::Input& input : model_inputs.all()) {
    const bool is_ragged = input.axis && job.schema.of_input(input.name).has_lengths;
    lengths[input.name] = is_ragged ? graph.reserve(of_input(input.name, "length")) : "";
  }
}

Metadata metadata_of(const Job& job) {
  Metadata metadata;
  const auto add = [&](const std::string& key, const std::string& part, const nlohmann::json& value) {
    if (value.empty()) return;
    metadata[part.empty() ? key : key + "." + part] =
        value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  for (const std::string& input : names_of_parts(job.schema.inputs)) {
    const Schema& schema = job.schema.of_input(input);
    nlohmann::json categories;
    for (const auto& [feature, values] : schema.categories) categories[feature] = values;
    add("features", input, schema.features);
    add("categories", input, categories);
    nlohmann::json definitions;
    for (const Definition& one : definitions_behind(schema.features, job.schema.read_with.definitions))
      definitions.push_back({{"name", one.name}, {"expression", one.expression}});
    add("definitions", input, definitions);
  }
  if (const Windowing& window = job.schema.read_with.window)
    add("window", "", {{"steps", window.steps}, {"ahead", window.ahead}});
  for (const std::string& head : job.head_names()) add("classes", head, job.schema.of_head(head).classes);
  return metadata;
}

}  // namespace lockstep
