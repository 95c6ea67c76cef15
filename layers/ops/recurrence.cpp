#include "layers/ops/recurrence.hpp"

#include <algorithm>
#include <array>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

// In the order of CellKind.
constexpr std::array kCellNames{"rnn", "lstm", "gru", "gru_reset_before"};

// The sequence, the last h and, for an LSTM, the last c.
std::vector<Spec> infer_recurrence(const Operation& op) {
  const Cell cell = cell_of(op);
  if (slope_needs_input(cell.activation) || slope_needs_input(cell.gate_activation))
    refuse("a cell's activations must be tanh, sigmoid, relu or identity");
  if (op["c"] && !cell.has_c()) refuse("only an LSTM has a cell state");
  const Value x = op["x"];
  const int64_t batch = x.shape()[0], units = op["weight_hh"].cols(), gates = cell.gates() * units;
  if (x.rank() != 3 || op["lengths"].spec() != Spec{DType::i32, {batch, 1}} ||
      op["weight_ih"].shape() != Shape{gates, x.cols()} || op["weight_hh"].shape() != Shape{gates, units} ||
      op["bias_ih"].shape() != Shape{gates} || op["bias_hh"].shape() != Shape{gates}) {
    refuse("sweep's lengths, weights or biases do not fit an input of shape {} and {} units", to_text(x.shape()),
           units);
  }
  const Spec state{DType::f32, {batch, units}};
  for (const Value given : {op["h"], op["c"]}) {
    if (given && given.shape() != state.shape)
      refuse("a recurrent state has shape {}, but must be {}", to_text(given.shape()), to_text(state.shape));
  }
  std::vector results{x.spec().with_cols(units).with_type(op.graph->compute_type()), state};
  if (cell.has_c()) results.push_back(state);
  return results;
}

}  // namespace

OperationKinds recurrence_kinds() {
  return {{"recurrence",
           {{"x"}, {"lengths"}, {"weight_ih"}, {"weight_hh"}, {"bias_ih"}, {"bias_hh"}, {"h"}, {"c"}},
           infer_recurrence}};
}

SweepOutputs sweep(const SweepInputs& in) {
  const Attributes attributes{{"cell", kCellNames.at(static_cast<size_t>(in.cell.kind))},
                              {"activation", name_of(in.cell.activation)},
                              {"gate_activation", name_of(in.cell.gate_activation)},
                              {"update_weighs_new", in.cell.update_weighs_new},
                              {"reversed", in.reversed},
                              {"has_twin", in.has_twin}};
  const std::vector operands{in.x,       in.lengths, in.weight_ih, in.weight_hh,
                             in.bias_ih, in.bias_hh, in.first.h,   in.first.c};
  const std::vector<Value>& results = trace("recurrence", operands, attributes).producer().results;
  return {results[0], {results[1], in.cell.has_c() ? results[2] : Value{}}};
}

Cell cell_of(const Operation& op) {
  const auto& name = op.get<std::string>("cell");
  const auto* found = std::ranges::find(kCellNames, name);
  if (found == kCellNames.end()) refuse("there is no cell named '{}'", name);
  return {static_cast<CellKind>(found - kCellNames.begin()), activation_named(op.get<std::string>("activation")),
          activation_named(op.get<std::string>("gate_activation")), op.integer("update_weighs_new"), 0};
}

}  // namespace lockstep
