#pragma once

#include "kernels/recurrence/cell.cuh"
#include "layers/graph/graph.hpp"

namespace lockstep {

// Each [batch, units]. Empty means zeros; only an LSTM has a `c`.
struct State {
  Value h{}, c{};
};

struct SweepInputs {
  Cell cell;
  Value x;        // [batch, steps, features]
  Value lengths;  // [batch, 1] as int32
  Value weight_ih, weight_hh, bias_ih, bias_hh;
  State first{};
  bool reversed = false;
  bool has_twin = false;  // whether the other direction runs beside this one
};

struct SweepOutputs {
  Value sequence;  // [batch, steps, units], with zeros past each length
  State last;      // in float32
};

// One recurrent layer in one direction, with gradients for the input, the parameters and the first state.
SweepOutputs sweep(const SweepInputs& inputs);

// That of such an operation, from its attributes.
Cell cell_of(const Operation& op);

}  // namespace lockstep
