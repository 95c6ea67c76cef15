#include "layers/ops/elementwise.hpp"

#include <algorithm>

#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

// An operation's operands, lined up for ONNX's broadcasting in the order of axes that the largest one has.
class Broadcast {
 public:
  Broadcast(Translation& to, const Operation& op) : to_(to), op_(op), order_(in_order(op.result().rank())) {
    Shape spanned;
    int64_t largest = 0;
    for (const Value operand : op.operands) {
      if (to[operand].uniform) continue;
      spanned = broadcast_shapes(spanned, operand.shape());
      const int64_t size = element_count(operand.shape());
      if (to[operand].weights != nullptr || operand.rank() != op.result().rank() || size <= largest) continue;
      largest = size;
      order_ = to[operand].order;
    }
    takes_scalars_ = spanned == op.result().shape();
  }

  std::string operand(size_t index, OnnxGraph::Type type) const {
    const OnnxValue& value = to_[op_.operands[index]];
    return value.uniform && takes_scalars_ ? onnx_number(to_.graph, *value.uniform, type) : to_.as(value, order_, type);
  }

  std::vector<std::string> operands(OnnxGraph::Type type) const {
    std::vector<std::string> names(op_.operands.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = operand(i, type);
    return names;
  }

  std::vector<OnnxValue> result(const std::string& name, OnnxGraph::Type type) const { return {{name, order_, type}}; }

 private:
  Translation& to_;
  const Operation& op_;
  Axes order_;
  bool takes_scalars_;
};

// One operator on all operands, in the result's type. Integers wrap around at 32 bits.
OperationForm arithmetic(const char* name) {
  return [name](Translation& to, const Operation& op) {
    const Broadcast all(to, op);
    const OnnxGraph::Type type = op.result().type() == DType::i32 ? OnnxGraph::kInt32 : onnx_type(op.result());
    return all.result(to.graph(name, all.operands(type)), type);
  };
}

OperationForm comparison(const char* name) {
  return [name](Translation& to, const Operation& op) {
    const Broadcast all(to, op);
    const bool are_integers = std::ranges::count(op.operands, OnnxGraph::kFloat, onnx_type) == 0;
    return all.result(to.graph(name, all.operands(are_integers ? OnnxGraph::kInt64 : OnnxGraph::kFloat)),
                      OnnxGraph::kBool);
  };
}

std::vector<OnnxValue> weigh_form(Translation& to, const Operation& op) {
  const Broadcast all(to, op);
  const OnnxGraph::Type type = onnx_type(op.result());
  const bool is_mask = to[op["weight"]].type == OnnxGraph::kBool;
  const std::string product = is_mask ? all.operand(1, type) : to.graph("Mul", all.operands(type));
  return all.result(to.graph("Where", {all.operand(0, OnnxGraph::kBool), product, onnx_number(to.graph, 0, type)}),
                    type);
}

std::vector<OnnxValue> where_form(Translation& to, const Operation& op) {
  const Broadcast all(to, op);
  const OnnxGraph::Type type = onnx_type(op.result());
  return all.result(to.graph("Where", {all.operand(0, OnnxGraph::kBool), all.operand(1, type), all.operand(2, type)}),
                    type);
}

// Runtimes must never divide by 0. That gives a quotient of 0, and so leaves all as the remainder.
std::vector<OnnxValue> integer_division_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  const Broadcast all(to, op);
  const std::string a = all.operand(0, OnnxGraph::kInt64), b = all.operand(1, OnnxGraph::kInt64);
  const std::string is_zero = graph("Equal", {b, graph.integer(0)});
  const std::string divisor = graph("Where", {is_zero, graph.integer(1), b});
  const std::string rest = graph("Where", {is_zero, a, graph("Mod", {a, divisor})});
  return all.result(op.is("remainder") ? rest : graph("Div", {graph("Sub", {a, rest}), divisor}), OnnxGraph::kInt64);
}

std::vector<OnnxValue> rsqrt_form(Translation& to, const Operation& op) {
  std::vector<OnnxValue> results = arithmetic("Sqrt")(to, op);
  results[0].name = to.graph("Reciprocal", {results[0].name});
  return results;
}

std::vector<OnnxValue> cast_form(Translation& to, const Operation& op) {
  const OnnxValue& x = to[op["x"]];
  const OnnxGraph::Type type = onnx_type(op.result());
  if (x.type == type || x.type == OnnxGraph::kBool) return {x};
  return {{to.as(x, x.order, type), x.order, type}};
}

std::vector<OnnxValue> activation_form(Translation& to, const Operation& op) {
  const Broadcast all(to, op);
  const Activation kind = activation_named(op.get<std::string>("function"));
  return all.result(onnx_activation(to.graph, kind, all.operand(0, OnnxGraph::kFloat)), OnnxGraph::kFloat);
}

std::vector<OnnxValue> first_operand(Translation& to, const Operation& op) { return {to[op.operands[0]]}; }

}  // namespace

std::string onnx_activation(OnnxGraph& graph, Activation kind, const std::string& x) {
  switch (kind) {
    case Activation::identity: break;
    case Activation::relu: return graph("Relu", {x});
    case Activation::leaky_relu: return graph("LeakyRelu", {x}, {{"alpha", kLeakySlope}});
    case Activation::tanh: return graph("Tanh", {x});
    case Activation::sigmoid: return graph("Sigmoid", {x});
    case Activation::silu: return graph("Mul", {x, graph("Sigmoid", {x})});
    case Activation::gelu: {  // (1 + tanh u) / 2 is sigmoid 2u
      const std::string square = graph("Mul", {graph("Mul", {x, x}), graph.scalar(2 * kGeluScale * kGeluCubic)});
      const std::string twice_u = graph("Mul", {x, graph("Add", {square, graph.scalar(2 * kGeluScale)})});
      return graph("Mul", {x, graph("Sigmoid", {twice_u})});
    }
  }
  return x;
}

OperationForms elementwise_forms() {
  return {
      {"add", arithmetic("Add")},
      {"subtract", arithmetic("Sub")},
      {"multiply", arithmetic("Mul")},
      {"divide", arithmetic("Div")},
      {"power", arithmetic("Pow")},
      {"maximum", arithmetic("Max")},
      {"minimum", arithmetic("Min")},
      {"floor_divide", integer_division_form},
      {"remainder", integer_division_form},
      {"abs", arithmetic("Abs")},
      {"sqrt", arithmetic("Sqrt")},
      {"rsqrt", rsqrt_form},
      {"sin", arithmetic("Sin")},
      {"cos", arithmetic("Cos")},
      {"erf", arithmetic("Erf")},
      {"exp", arithmetic("Exp")},
      {"log", arithmetic("Log")},
      {"softplus", arithmetic("Softplus")},
      {"less", comparison("Less")},
      {"equal", comparison("Equal")},
      {"where", where_form},
      {"weigh", weigh_form},
      {"cast", cast_form},
      {"activation", activation_form},
      {"stop_gradient", first_operand},
      {"with_gradient", first_operand},
  };
}

}  // namespace lockstep
