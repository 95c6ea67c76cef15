// Every recurrent cell, for one unit of one sequence. Gates are in PyTorch's order.
//
// A time step has one or more phases. Each multiplies a vector by some of the recurrent weight's gates and then does
// element-wise work, which yields the next phase's vector. The engines know nothing else about a cell.
#pragma once

#include "kernels/math/activation.cuh"

namespace lockstep {

enum class CellKind : int { rnn, lstm, gru, gru_reset_before };

constexpr int kMostGates = 4;

// A state, or its gradient. Cells without a `c` use it to pass a value between their phases.
struct CellState {
  float h, c;
};

// What a step keeps for the backward pass.
struct CellTape {
  float gate[kMostGates];  // activated
  float previous;          // h before the step
  float memory;            // lstm: c before the step; gru: the new gate's recurrent part; reset before: reset * h
};

// The gradients of the gates' sums, toward the input projection and toward the recurrent product.
struct GateGradients {
  float projected[kMostGates], recurrent[kMostGates];
};

struct Cell {
  CellKind kind;
  Activation activation, gate_activation;
  int update_weighs_new;  // gru
  int approximate;        // whether results are rounded to bf16 anyway

  bool operator==(const Cell&) const = default;

  constexpr int gates() const { return kind == CellKind::rnn ? 1 : kind == CellKind::lstm ? 4 : 3; }
  constexpr int phases() const { return kind == CellKind::gru_reset_before ? 2 : 1; }
  static constexpr int first_gate(int phase) { return 2 * phase; }
  constexpr int gates_in(int phase) const { return phases() == 1 ? gates() : 2 - phase; }
  constexpr bool is_in(int phase, int gate) const {
    return gate >= first_gate(phase) && gate < first_gate(phase) + gates_in(phase);
  }

  constexpr bool has_c() const { return kind == CellKind::lstm; }
  constexpr bool has_memory() const { return kind != CellKind::rnn; }
  constexpr bool reads_previous() const { return gates() == 3; }
  constexpr bool has_one_gradient() const { return kind != CellKind::gru; }

  // `x` and `r` hold each gate's input projection and recurrent product, with their biases.
  // Returns the vector for the next product.
  LOCKSTEP_INLINE float forward(int phase, const float* x, const float* r, CellState& state, CellTape& tape) const {
    float* g = tape.gate;
    tape.previous = state.h;
    if (kind == CellKind::rnn) return state.h = g[0] = act(x[0] + r[0]);
    if (phase == 0) {
      g[0] = gate(x[0] + r[0]);
      g[1] = gate(x[1] + r[1]);
    }
    if (kind == CellKind::lstm) {
      g[2] = act(x[2] + r[2]);
      g[3] = gate(x[3] + r[3]);
      tape.memory = state.c;
      state.c = g[1] * state.c + g[0] * g[2];
      return state.h = g[3] * act(state.c);
    }
    if (kind == CellKind::gru) {
      tape.memory = r[2];
      g[2] = act(x[2] + g[0] * r[2]);
      return state.h = g[2] + kept(g[1]) * (state.h - g[2]);
    }
    if (phase == 0) {
      state.c = g[1];
      return tape.memory = g[0] * state.h;
    }
    g[2] = act(x[2] + r[2]);
    return state.h = g[2] + kept(state.c) * (state.h - g[2]);
  }

  // Phases run in reverse. `incoming` is the gradient of the vector that forward() returned; at the last phase it
  // includes the output's. `carried` holds what bypasses the product. Fills in the gates of `phase`.
  LOCKSTEP_INLINE void backward(int phase, const CellTape& tape, float incoming, CellState& carried,
                                GateGradients& out) const {
    const float* g = tape.gate;
    float* d = out.projected;
    const float dh = carried.h + incoming;
    if (kind == CellKind::rnn) {
      d[0] = dh * slope(activation, g[0]);
      carried.h = 0;
    } else if (kind == CellKind::lstm) {
      const float squashed = act(g[1] * tape.memory + g[0] * g[2]);
      const float dc = carried.c + dh * g[3] * slope(activation, squashed);
      d[0] = dc * g[2] * slope(gate_activation, g[0]);
      d[1] = dc * tape.memory * slope(gate_activation, g[1]);
      d[2] = dc * g[0] * slope(activation, g[2]);
      d[3] = dh * squashed * slope(gate_activation, g[3]);
      carried = {0, dc * g[1]};
    } else if (phase == phases() - 1) {
      d[2] = dh * (1 - kept(g[1])) * slope(activation, g[2]);
      d[1] = dh * (update_weighs_new != 0 ? g[2] - tape.previous : tape.previous - g[2]) * slope(gate_activation, g[1]);
      if (kind == CellKind::gru) d[0] = d[2] * tape.memory * slope(gate_activation, g[0]);
      carried = {dh * kept(g[1]), d[1]};
    } else {
      d[0] = incoming * tape.previous * slope(gate_activation, g[0]);
      d[1] = carried.c;
      carried.h += incoming * g[0];
    }
    LOCKSTEP_UNROLL
    for (int i = 0; i < kMostGates; ++i) out.recurrent[i] = kind == CellKind::gru && i == 2 ? d[i] * g[0] : d[i];
  }

 private:
  LOCKSTEP_INLINE float act(float x) const { return activate(activation, x, approximate != 0); }
  LOCKSTEP_INLINE float gate(float x) const { return activate(gate_activation, x, approximate != 0); }
  // The share of the old state in a GRU's new one.
  LOCKSTEP_INLINE float kept(float update) const { return update_weighs_new != 0 ? 1 - update : update; }
};

}  // namespace lockstep
