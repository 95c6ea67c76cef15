#include "layers/ops/recurrence.hpp"

#include <algorithm>

#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

const Axes kStepsFirst{1, 0, 2};

// One layer in one direction.
class Sweep {
 public:
  Sweep(Translation& to, const Operation& op)
      : to_(to),
        graph_(to.graph),
        op_(op),
        cell_(cell_of(op)),
        units_(op.result().cols()),
        x_(to.as(op["x"], kStepsFirst)),
        lengths_(to.plain(op["lengths"], OnnxGraph::kInt64)) {}

  std::vector<OnnxValue> results() const { return has_operator() ? by_operator() : by_scan(); }

 private:
  bool is_gru() const { return cell_.kind == CellKind::gru || cell_.kind == CellKind::gru_reset_before; }

  // ONNX's GRU weighs the old state, and only a sigmoid gate can be turned around. Its RNN needs an activation.
  bool has_operator() const {
    if (is_gru()) return cell_.update_weighs_new == 0 || cell_.gate_activation == Activation::sigmoid;
    return cell_.has_c() || cell_.activation != Activation::identity;
  }

  // The operands, one after the other, as [1, rows, ...]. PyTorch's gates are i f g o, and r z n. ONNX's are i o f g,
  // and z r n.
  std::string in_onnx_order(const std::vector<Value>& operands) const {
    const Shape gates = is_gru() ? Shape{1, 0, 2} : cell_.has_c() ? Shape{0, 3, 1, 2} : Shape{0};
    const auto is_negated = [&](int64_t gate) { return is_gru() && gate == 1 && cell_.update_weighs_new != 0; };
    const auto is_computed = [&](Value x) {
      return to_[x].weights == nullptr || !std::ranges::is_sorted(to_[x].order);
    };
    if (std::ranges::any_of(operands, is_computed)) {
      std::vector<std::string> moved;
      for (const Value operand : operands) {
        const auto parts = graph_.add("Split", {to_.as(operand, in_order(operand.rank() + 1))},
                                      static_cast<int>(gates.size()), {{"axis", 1}});
        for (const int64_t gate : gates) moved.push_back(is_negated(gate) ? graph_("Neg", {parts[gate]}) : parts[gate]);
      }
      return graph_("Concat", moved, {{"axis", 1}});
    }
    HostTensor moved{operands[0].shape(), {}};
    moved.shape[0] *= std::ssize(operands);
    moved.shape.insert(moved.shape.begin(), 1);
    std::string name = is_negated(1) ? "turned_gates" : "gates";
    for (const Value operand : operands) {
      name += ":" + to_[operand].name;
      const std::span values(to_[operand].weights->values);
      const size_t size = values.size() / gates.size();
      for (const int64_t gate : gates) {
        for (const float weight : values.subspan(gate * size, size))
          moved.values.push_back(is_negated(gate) ? -weight : weight);
      }
    }
    return to_.shared_constant(moved, name);
  }

  OnnxGraph::Attributes attributes() const {
    std::vector kinds{cell_.activation};
    if (cell_.kind != CellKind::rnn) kinds.insert(kinds.begin(), cell_.gate_activation);
    if (cell_.has_c()) kinds.push_back(cell_.activation);
    const std::map<Activation, std::string> known{{Activation::tanh, "Tanh"},
                                                  {Activation::sigmoid, "Sigmoid"},
                                                  {Activation::relu, "Relu"},
                                                  {Activation::identity, "Affine"}};
    std::vector<std::string> names;
    std::ranges::transform(kinds, std::back_inserter(names), [&](Activation kind) { return known.at(kind); });
    OnnxGraph::Attributes all{
        {"hidden_size", units_}, {"direction", op_.flag("reversed") ? "reverse" : "forward"}, {"activations", names}};
    if (const auto count = std::ranges::count(kinds, Activation::identity); count > 0) {
      all["activation_alpha"] = std::vector<float>(count, 1);
      all["activation_beta"] = std::vector<float>(count, 0);
    }
    if (is_gru()) all["linear_before_reset"] = cell_.kind == CellKind::gru ? 1 : 0;
    return all;
  }

  // Runtimes differ on a length of 0, so they never see one.
  std::vector<OnnxValue> by_operator() const {
    const std::string one = graph_.integer(1), zero = graph_.scalar(0);
    const std::string steps =
        graph_("Cast", {graph_("Squeeze", {graph_("Max", {lengths_, one}), graph_.integers({1})})},
               {{"to", OnnxGraph::kInt32}});
    std::vector inputs{x_, in_onnx_order({op_["weight_ih"]}), in_onnx_order({op_["weight_hh"]}),
                       in_onnx_order({op_["bias_ih"], op_["bias_hh"]}), steps};
    const std::vector<Value> first = cell_.has_c() ? std::vector{op_["h"], op_["c"]} : std::vector{op_["h"]};
    for (const Value state : first) inputs.push_back(state ? to_.as(state, {0, 1, 2}) : "");
    const auto outputs = graph_.add(is_gru()        ? "GRU"
                                    : cell_.has_c() ? "LSTM"
                                                    : "RNN",
                                    inputs, static_cast<int>(op_.results.size()), attributes());
    const std::string is_empty = graph_("Less", {lengths_, one});
    const std::string sequence = graph_("Squeeze", {outputs[0], graph_.integers({1})});
    std::vector<OnnxValue> results{
        {to_.needs_zeros(op_) ? graph_("Where", {is_empty, zero, sequence}) : sequence, kStepsFirst}};
    for (size_t i = 0; i < first.size(); ++i) {
      const std::string last = graph_("Squeeze", {outputs[i + 1], graph_.integers({0})});
      results.push_back({graph_("Where", {is_empty, first[i] ? to_.plain(first[i]) : zero, last}), {0, 1}});
    }
    return results;
  }

  std::string projected(OnnxGraph& graph, const std::string& x, const char* weight, const char* bias) const {
    return graph("Add", {graph("MatMul", {x, to_.as(op_[weight], {1, 0})}), to_.plain(op_[bias])});
  }

  std::string next_state(OnnxGraph& body, const std::string& input, const std::string& h) const {
    const auto recurrent = [&](const std::string& state) { return projected(body, state, "weight_hh", "bias_hh"); };
    if (!is_gru()) return onnx_activation(body, cell_.activation, body("Add", {input, recurrent(h)}));
    const auto gates = [&](const std::string& all) { return body.add("Split", {all}, 3, {{"axis", 1}}); };
    const auto x = gates(input);
    const auto r = gates(recurrent(h));
    const std::string reset = onnx_activation(body, cell_.gate_activation, body("Add", {x[0], r[0]}));
    const std::string update = onnx_activation(body, cell_.gate_activation, body("Add", {x[1], r[1]}));
    const std::string past =
        cell_.kind == CellKind::gru ? body("Mul", {reset, r[2]}) : gates(recurrent(body("Mul", {reset, h})))[2];
    const std::string fresh = onnx_activation(body, cell_.activation, body("Add", {x[2], past}));
    return body("Add", {h, body("Mul", {update, body("Sub", {fresh, h})})});
  }

  // For the cells that have no operator.
  std::vector<OnnxValue> by_scan() const {
    OnnxGraph body(graph_.new_name("step") + "/");
    const OnnxGraph::Dimensions state{"batch", units_};
    const std::string h = body.input("h", OnnxGraph::kFloat, state);
    const std::string input = body.input("x", OnnxGraph::kFloat, {"batch", cell_.gates() * units_});
    const std::string is_valid = body.input("valid", OnnxGraph::kBool, {"batch", 1});
    const std::string next = next_state(body, input, h);
    body.output("state", body("Where", {is_valid, next, h}), OnnxGraph::kFloat, state);
    body.output("output", body("Where", {is_valid, next, body.scalar(0)}), OnnxGraph::kFloat, state);

    const std::string shape = graph_("Concat", {onnx_size(graph_, x_, 1), graph_.integers({units_})}, {{"axis", 0}});
    const std::string first = op_["h"] ? to_.plain(op_["h"]) : graph_("ConstantOfShape", {shape});
    const std::string valid =
        graph_("Transpose", {onnx_valid_steps(graph_, lengths_, onnx_size(graph_, x_, 0))}, {{"perm", kStepsFirst}});
    const int64_t direction = op_.flag("reversed") ? 1 : 0;
    const auto outputs = graph_.add("Scan", {first, projected(graph_, x_, "weight_ih", "bias_ih"), valid}, 2,
                                    {{"body", &body},
                                     {"num_scan_inputs", 2},
                                     {"scan_input_directions", Shape{direction, direction}},
                                     {"scan_output_directions", Shape{direction}}});
    return {{outputs[1], kStepsFirst}, {outputs[0], {0, 1}}};
  }

  Translation& to_;
  OnnxGraph& graph_;
  const Operation& op_;
  Cell cell_;
  int64_t units_;
  std::string x_, lengths_;  // [steps, batch, features], [batch, 1]
};

}  // namespace

OperationForms recurrence_forms() {
  return {{"recurrence", [](Translation& to, const Operation& op) { return Sweep(to, op).results(); }}};
}

}  // namespace lockstep
