#include <fmt/core.h>

#include <algorithm>

#include "runtime/export/layer_forms.hpp"

namespace lockstep {
namespace {

// One layer in one direction, with the steps first.
struct OnnxSweep {
  const OnnxScope& scope;
  const nn::RecurrentOptions& options;
  std::string suffix;
  bool is_reversed;

  struct Outputs {
    std::string sequence, last;  // [steps, batch, units], [batch, units]
  };

  bool is_gru() const { return options.cell == CellKind::gru || options.cell == CellKind::gru_reset_before; }

  // ONNX's GRU weighs the old state, and only a sigmoid gate can be turned around. Its RNN needs an activation.
  bool has_operator() const {
    if (is_gru()) return !options.update_weighs_new || options.gate_activation == Activation::sigmoid;
    return options.cell == CellKind::lstm || options.activation != Activation::identity;
  }

  // PyTorch's gates are i f g o, and r z n. ONNX's are i o f g, and z r n.
  std::string in_onnx_order(const std::vector<std::string>& names) const {
    const std::vector<int> order = is_gru()                         ? std::vector{1, 0, 2}
                                   : options.cell == CellKind::lstm ? std::vector{0, 3, 1, 2}
                                                                    : std::vector{0};
    HostTensor result{scope.tensor(names[0] + suffix).shape, {}};
    for (const std::string& name : names) {
      const std::vector<float>& values = scope.tensor(name + suffix).values;
      const size_t size = values.size() / order.size();
      for (const int gate : order) {
        const float sign = is_gru() && gate == 1 && options.update_weighs_new ? -1 : 1;
        for (size_t i = 0; i < size; ++i) result.values.push_back(sign * values[gate * size + i]);
      }
    }
    result.shape[0] *= std::ssize(names);
    result.shape.insert(result.shape.begin(), 1);
    return scope.graph.constant(result, scope.prefix + names[0] + suffix);
  }

  OnnxGraph::Attributes attributes() const {
    std::vector kinds{options.activation};
    if (options.cell != CellKind::rnn) kinds.insert(kinds.begin(), options.gate_activation);
    if (options.cell == CellKind::lstm) kinds.push_back(options.activation);
    const std::map<Activation, std::string> known{{Activation::tanh, "Tanh"},
                                                  {Activation::sigmoid, "Sigmoid"},
                                                  {Activation::relu, "Relu"},
                                                  {Activation::identity, "Affine"}};
    std::vector<std::string> names;
    std::ranges::transform(kinds, std::back_inserter(names), [&](Activation kind) { return known.at(kind); });
    OnnxGraph::Attributes all{
        {"hidden_size", options.units}, {"direction", is_reversed ? "reverse" : "forward"}, {"activations", names}};
    if (const auto count = std::ranges::count(kinds, Activation::identity); count > 0) {
      all["activation_alpha"] = std::vector<float>(count, 1);
      all["activation_beta"] = std::vector<float>(count, 0);
    }
    if (is_gru()) all["linear_before_reset"] = options.cell == CellKind::gru ? 1 : 0;
    return all;
  }

  // `lengths` is [batch, 1]. Runtimes differ on a length of 0, so they never see one.
  Outputs by_operator(const std::string& x, const std::string& lengths) const {
    OnnxGraph& graph = scope.graph;
    const std::string one = graph.scalar(1);
    const std::string steps = graph("Cast", {graph("Squeeze", {graph("Max", {lengths, one}), graph.integers({1})})},
                                    {{"to", OnnxGraph::kInt32}});
    const auto outputs = graph.add(
        is_gru()                         ? "GRU"
        : options.cell == CellKind::lstm ? "LSTM"
                                         : "RNN",
        {x, in_onnx_order({"weight_ih"}), in_onnx_order({"weight_hh"}), in_onnx_order({"bias_ih", "bias_hh"}), steps},
        2, attributes());
    const std::string last = graph("Squeeze", {outputs[1], graph.integers({0})});
    return {graph("Squeeze", {outputs[0], graph.integers({1})}),
            graph("Where", {graph("Less", {lengths, one}), graph.scalar(0), last})};
  }

  std::string next_state(OnnxGraph& body, const std::string& projected, const std::string& h) const {
    const OnnxScope inner{body, scope.weights, scope.forms, scope.prefix};
    const auto recurrent = [&](const std::string& state) {
      return inner.linear(state, "weight_hh" + suffix, "bias_hh" + suffix);
    };
    if (!is_gru()) return onnx_activation(body, options.activation, body("Add", {projected, recurrent(h)}));
    const auto gates = [&](const std::string& all) { return body.add("Split", {all}, 3, {{"axis", 1}}); };
    const auto x = gates(projected);
    const auto r = gates(recurrent(h));
    const std::string reset = onnx_activation(body, options.gate_activation, body("Add", {x[0], r[0]}));
    const std::string update = onnx_activation(body, options.gate_activation, body("Add", {x[1], r[1]}));
    const std::string past =
        options.cell == CellKind::gru ? body("Mul", {reset, r[2]}) : gates(recurrent(body("Mul", {reset, h})))[2];
    const std::string fresh = onnx_activation(body, options.activation, body("Add", {x[2], past}));
    return body("Add", {h, body("Mul", {update, body("Sub", {fresh, h})})});
  }

  // For the cells that have no operator. `valid` is [steps, batch, 1].
  Outputs by_scan(const std::string& x, const std::string& valid, const std::string& lengths) const {
    OnnxGraph& graph = scope.graph;
    OnnxGraph body(graph.new_name("step") + "/");
    const OnnxGraph::Dimensions state{"batch", options.units};
    const std::string h = body.input("h", OnnxGraph::kFloat, state);
    const std::string projected =
        body.input("x", OnnxGraph::kFloat, {"batch", scope.tensor("bias_ih" + suffix).shape[0]});
    const std::string is_valid = body.input("valid", OnnxGraph::kBool, {"batch", 1});
    const std::string next = body("Where", {is_valid, next_state(body, projected, h), h});
    for (const char* name : {"state", "output"}) body.output(name, next, OnnxGraph::kFloat, state);

    const std::string zeros =
        graph("Mul", {lengths, graph.constant({{options.units}, std::vector<float>(options.units)})});
    const int64_t direction = is_reversed ? 1 : 0;
    const auto outputs = graph.add("Scan", {zeros, scope.linear(x, "weight_ih" + suffix, "bias_ih" + suffix), valid}, 2,
                                   {{"body", &body},
                                    {"num_scan_inputs", 2},
                                    {"scan_input_directions", Shape{direction, direction}},
                                    {"scan_output_directions", Shape{direction}}});
    return {outputs[1], outputs[0]};
  }
};

}  // namespace

OnnxFlow onnx_recurrent(const OnnxScope& scope, const nn::RecurrentOptions& options, const OnnxFlow& input) {
  OnnxGraph& graph = scope.graph;
  const auto swapped = [&](const std::string& x) { return graph("Transpose", {x}, {{"perm", Shape{1, 0, 2}}}); };
  const std::string lengths = scope.lengths(input);
  std::string x = swapped(input.values);
  std::vector<std::string> lasts;
  for (int layer = 0; layer < options.layers; ++layer) {
    std::vector<std::string> sequences;
    lasts.clear();
    for (int direction = 0; direction < (options.bidirectional ? 2 : 1); ++direction) {
      const OnnxSweep sweep{scope, options, fmt::format("_l{}{}", layer, direction > 0 ? "_reverse" : ""),
                            direction > 0};
      const auto outputs =
          sweep.has_operator() ? sweep.by_operator(x, lengths) : sweep.by_scan(x, swapped(input.valid), lengths);
      sequences.push_back(outputs.sequence);
      lasts.push_back(outputs.last);
    }
    x = graph("Concat", sequences, {{"axis", 2}});
  }
  return options.last_only ? OnnxFlow{graph("Concat", lasts, {{"axis", 1}})} : input.with(swapped(x));
}

}  // namespace lockstep
