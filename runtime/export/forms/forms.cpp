#include "runtime/export/forms/forms.hpp"

#include <algorithm>

namespace lockstep {

OperationForms operation_forms() {
  OperationForms all;
  for (const auto family : {elementwise_forms, network_forms, recurrence_forms, shape_forms, source_forms})
    all.merge(family());
  return all;
}

std::vector<OnnxValue> plain_result(const Operation& op, const std::string& name) {
  return {{name, in_order(op.result().rank()), onnx_type(op.result())}};
}

Axes channels_second(int rank) {
  Axes order = in_order(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

std::string onnx_number(OnnxGraph& graph, double value, OnnxGraph::Type type) {
  if (type == OnnxGraph::kFloat) return graph.scalar(static_cast<float>(value));
  if (type == OnnxGraph::kBool) return graph("Cast", {graph.integer(value != 0 ? 1 : 0)}, {{"to", type}});
  const std::string number = graph.integer(static_cast<int64_t>(value));
  return type == OnnxGraph::kInt64 ? number : graph("Cast", {number}, {{"to", type}});
}

std::string onnx_size(OnnxGraph& graph, const std::string& x, int64_t axis) {
  return graph("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
}

std::string onnx_range(OnnxGraph& graph, const std::string& count) {
  return graph("Range", {graph.integer(0), graph("Squeeze", {count, graph.integers({0})}), graph.integer(1)});
}

std::string onnx_valid_steps(OnnxGraph& graph, const std::string& lengths, const std::string& steps) {
  return graph("Unsqueeze", {graph("Less", {onnx_range(graph, steps), lengths}), graph.integers({2})});
}

}  // namespace lockstep
