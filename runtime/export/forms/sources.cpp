// Values that depend on no input, or only on the lengths.
#include "layers/ops/kinds.hpp"
#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

std::vector<OnnxValue> weights(Translation& to, const Operation& op) {
  const auto& name = op.get<std::string>("name");
  const HostTensor& tensor = to.weights.at(name);
  const Axes plain = in_order(static_cast<int>(tensor.shape.size()));
  const OnnxValue stored{name,
                         op.is("parameter") && is_filter(op) ? channels_second(static_cast<int>(plain.size())) : plain,
                         OnnxGraph::kFloat, &tensor};
  if (permuted(tensor.shape, inverse_of(stored.order)) == op.result().shape()) return {stored};
  return plain_result(op, to.reshaped(to.as(stored, plain), to.sizes_of("shape")));
}

std::vector<OnnxValue> filled(Translation& to, const Operation& op, double value) {
  const std::string number = onnx_number(to.graph, value, onnx_type(op.result()));
  std::vector<OnnxValue> results = plain_result(op, to.graph("Expand", {number, to.shape(to.sizes_of("shape"))}));
  results[0].uniform = value;
  return results;
}

// The integer may follow the steps.
std::vector<OnnxValue> integers(Translation& to, const Operation& op) {
  const FreeShape value = to.sizes_of("value");
  if (value[0].is_fixed()) return filled(to, op, static_cast<double>(value[0].constant));
  return plain_result(op, to.graph("Expand", {to.shape(value), to.shape(to.sizes_of("shape"))}));
}

std::vector<OnnxValue> mask_of_steps(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const FreeShape sizes = to.sizes_of("shape"), of_example(sizes.begin() + 1, sizes.end());
  const OnnxGraph::Type type = onnx_type(op["lengths"]);
  const std::string rows = sizes.size() == 3 ? to.shape({sizes[1]}) : graph("ReduceProd", {to.shape(of_example)});
  const std::string places = to.as({onnx_range(graph, rows), {0}, OnnxGraph::kInt64}, {0}, type);
  const std::string mask = graph("Less", {places, to.plain(op["lengths"], type)});
  return {{sizes.size() == 3 ? graph("Unsqueeze", {mask, graph.integers({2})}) : to.reshaped(mask, sizes),
           in_order(op.result().rank()), OnnxGraph::kBool}};
}

std::vector<OnnxValue> assigned(Translation& to, const Operation& op) {
  to[op["destination"]] = to[op["x"]];
  return {};
}

}  // namespace

OperationForms source_forms() {
  using Op = const Operation&;
  return {
      {"parameter", weights},
      {"statistic", weights},
      {"full", [](Translation& to, Op op) { return filled(to, op, op.get<float>("value")); }},
      {"full_of_integer", integers},
      {"full_lengths", integers},
      {"arange",
       [](Translation& to, Op op) { return plain_result(op, onnx_range(to.graph, to.shape(to.sizes_of("shape")))); }},
      {"step_mask", mask_of_steps},
      // Nothing outlives a call, so each starts from the saved statistics and from a state of zeros.
      {"assign", assigned},
      {"carried", [](Translation& to, Op op) { return filled(to, op, 0); }},
      {"carry", [](Translation&, Op) { return std::vector<OnnxValue>{}; }},
  };
}

}  // namespace lockstep
