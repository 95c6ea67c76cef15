#include "runtime/export/layer_overrides.hpp"

#include "layers/ops/kinds.hpp"
#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

const OperationKind kWholeLayer{"whole_layer", {{"values"}, {"lengths"}}, from_type_and_shape};

Axes pytorch_order(Value batch) { return batch.rank() == 4 ? kChannelsFirst : in_order(batch.rank()); }

}  // namespace

Flows LayerOverrides::trace(const Layer& model, Graph& graph, const Flows& inputs,
                            const std::vector<std::string>& heads) {
  ModelTrace model_trace{graph};
  model_trace.after_layer = [&](const Layer& layer, const std::string& name, const Flow& given, const Flow& output) {
    if (!forms_.contains(layer.kind)) return output;
    layers_.try_emplace(name, layer);
    const Attributes attributes{{"name", name}, {"type", output.values.type()}, {"shape", output.values.shape()}};
    return output.with(graph.add(kWholeLayer, {given.values, given.lengths}, attributes).result());
  };
  Flows outputs = model.run(Scope(model_trace), inputs, heads);
  if (inputs.size() > 1 || heads.size() > 1) return outputs;
  return {{heads[0], model_trace.after_layer(model, "", inputs.begin()->second, outputs.at(heads[0]))}};
}

void LayerOverrides::add_form(OperationForms& forms) const {
  forms[kWholeLayer.name] = [this](Translation& to, const Operation& op) { return translate(to, op); };
}

std::vector<OnnxValue> LayerOverrides::translate(Translation& to, const Operation& op) const {
  OnnxGraph& graph = to.graph;
  const auto& name = op.get<std::string>("name");
  const Layer& layer = layers_.at(name);
  const Value x = op["values"];
  OnnxFlow flow{to.as(x, pytorch_order(x), onnx_type(x))};
  if (op["lengths"])
    flow.valid = onnx_valid_steps(graph, to.plain(op["lengths"], OnnxGraph::kInt64), onnx_size(graph, flow.values, 1));
  if (layer.takes_tokens()) flow.values = graph("Squeeze", {flow.values, graph.integers({2})});
  const OnnxFlow output = forms_.at(layer.kind)({graph, to.weights, name.empty() ? "" : name + "."}, layer, flow);
  return {{output.values, pytorch_order(op.result()), onnx_type(op.result())}};
}

}  // namespace lockstep
