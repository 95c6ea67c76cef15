// One layer's pass over time in one direction: its tensors, and what one unit of one sequence reads and writes at a
// step. The stepwise and the persistent engine share all of this.
#pragma once

#include "kernels/math/layout.cuh"
#include "kernels/recurrence/cell.cuh"

namespace lockstep {

// Sequences are [batch, steps, ...]; states are [batch, units] in float32.
struct ForwardSlot {
  enum : int {
    weight,
    lengths,
    first_h,
    first_c,
    projected,
    bias,  // inputs
    last_h,
    last_c,
    output,
    gates,
    previous,
    memory,  // outputs
    scratch,
  };
};

struct BackwardSlot {
  enum : int {
    weight,
    lengths,
    last_h,
    last_c,
    output,
    gates,
    previous,
    memory,  // inputs; states and output are gradients
    first_h,
    first_c,
    projected,
    recurrent,  // outputs, all gradients
    scratch,
  };
};

// Where a sequence stands after `step` steps. A reversed one starts at its own end. Past its length it is no longer
// live: it keeps its state and writes zeros into the padding.
struct Moment {
  int row;
  bool live;
};

// Numbers as loaded, so that a load can be issued long before its first use.
struct Fetched {
  unsigned gate[kMostGates], previous, memory, output;
};

struct Sweep {
  Cell cell;
  DType type;
  int batch, steps, units;
  int reversed;
  int backward;
  int keeps_tape;             // forward: whether a backward pass will follow
  int given_h, given_c;       // whether the state at the pass's start is an input; else it is 0
  int given_output_gradient;  // backward

  bool operator==(const Sweep&) const = default;

  constexpr Layout matrix(DType of, int rows, int cols) const { return {of, rows, cols, pitch_for(cols)}; }
  constexpr Layout wide() const { return matrix(type, batch * steps, cell.gates() * units); }
  constexpr Layout narrow() const { return matrix(type, batch * steps, units); }
  constexpr Layout memory() const { return matrix(cell.has_c() ? DType::f32 : type, batch * steps, units); }
  constexpr Layout state() const { return matrix(DType::f32, batch, units); }
  constexpr Layout weight() const { return matrix(type, cell.gates() * units, units); }

  LOCKSTEP_INLINE int length(const Buffers& buffers, int sequence) const {
    return smaller(buffers.as<int>(ForwardSlot::lengths)[sequence], steps);
  }

  constexpr Moment moment(int sequence, int length, int step) const {
    return {sequence * steps + (reversed != 0 && step < length ? length - 1 - step : step), step < length};
  }

  // Both directions of the pass have their starting state, and their final one, in the same slots.
  LOCKSTEP_INLINE CellState load_start(const Buffers& buffers, int sequence, int unit) const {
    return {given_h != 0 ? state().load(buffers.at[ForwardSlot::first_h], sequence, unit) : 0,
            given_c != 0 ? state().load(buffers.at[ForwardSlot::first_c], sequence, unit) : 0};
  }

  // Where a gate's columns start.
  LOCKSTEP_INLINE void* gate_in(void* tensor, int gate) const { return wide().address(tensor, 0, gate * units); }

  constexpr int gates_read() const { return backward != 0 ? int{BackwardSlot::gates} : int{ForwardSlot::projected}; }
  constexpr int end_slot() const { return backward != 0 ? int{BackwardSlot::first_h} : int{ForwardSlot::last_h}; }

  LOCKSTEP_INLINE void store_end(const Buffers& buffers, int sequence, int unit, const CellState& value) const {
    state().store(buffers.at[end_slot()], sequence, unit, value.h);
    state().store(buffers.at[end_slot() + 1], sequence, unit, value.c);
    if (unit > 0) return;
    state().zero_row_end(buffers.at[end_slot()], sequence);
    state().zero_row_end(buffers.at[end_slot() + 1], sequence);
  }

  // These loads and stores take `Width` neighbouring units at once; the arrays have that many entries.
  template <int Width>
  LOCKSTEP_INLINE void fetch(const Buffers& buffers, int row, int unit, Fetched* raw) const {
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (g < cell.gates())
        wide().load_run<Width>(gate_in(buffers.at[gates_read()], g), row, unit,
                               [&](int i, unsigned bits) { raw[i].gate[g] = bits; });
    }
    if (backward == 0) return;
    const auto load = [&](const Layout& layout, int slot, unsigned Fetched::*field) {
      layout.load_run<Width>(buffers.at[slot], row, unit, [&](int i, unsigned bits) { raw[i].*field = bits; });
    };
    if (cell.reads_previous()) load(narrow(), BackwardSlot::previous, &Fetched::previous);
    if (cell.has_memory() && cell.phases() == 1) load(memory(), BackwardSlot::memory, &Fetched::memory);
    if (given_output_gradient != 0) load(narrow(), BackwardSlot::output, &Fetched::output);
  }

  // One of the addresses that fetch() reads, so that neighbouring threads can each prefetch another.
  LOCKSTEP_INLINE const void* fetched_address(const Buffers& buffers, int which, int row, int unit) const {
    if (backward != 0 && which == 4 && given_output_gradient != 0)
      return narrow().address(buffers.at[BackwardSlot::output], row, unit);
    if (backward != 0 && which == 5 && cell.reads_previous())
      return narrow().address(buffers.at[BackwardSlot::previous], row, unit);
    if (backward != 0 && which == 6 && cell.has_memory())
      return memory().address(buffers.at[BackwardSlot::memory], row, unit);
    return wide().address(buffers.at[gates_read()], row, which % cell.gates() * units + unit);
  }

  LOCKSTEP_INLINE float bias(const Buffers& buffers, int gate, int unit) const {
    return (buffers.as<float>(ForwardSlot::bias) + gate * units)[unit];
  }

  // Returns the vector for the next product.
  LOCKSTEP_INLINE float advance(int phase, bool live, const Fetched& raw, const float* recurrent, CellState& value,
                                CellTape& tape) const {
    float projected[kMostGates];
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) projected[g] = wide().decode(raw.gate[g]);
    CellState next = value;
    const float fed = cell.forward(phase, projected, recurrent, next, tape);
    value = {live ? next.h : value.h, live ? next.c : value.c};
    return live ? fed : 0;
  }

  // Padding gets zeros wherever a matrix product will read it.
  template <int Width>
  LOCKSTEP_INLINE void save(const Buffers& buffers, int phase, Moment at, int unit, const CellState* states,
                            const CellTape* tapes) const {
    const auto store = [&](const Layout& layout, void* tensor, auto value) {
      layout.store_run<Width>(tensor, at.row, unit, [&](int i) { return at.live ? value(i) : 0; });
    };
    if (phase == cell.phases() - 1)
      store(narrow(), buffers.at[ForwardSlot::output], [&](int i) { return states[i].h; });
    if (keeps_tape == 0) return;
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (cell.is_in(phase, g) && at.live)
        store(wide(), gate_in(buffers.at[ForwardSlot::gates], g), [&](int i) { return tapes[i].gate[g]; });
    }
    if (phase > 0) return;
    store(narrow(), buffers.at[ForwardSlot::previous], [&](int i) { return tapes[i].previous; });
    if (cell.has_memory()) store(memory(), buffers.at[ForwardSlot::memory], [&](int i) { return tapes[i].memory; });
  }

  // `product` is what the recurrent weight made of the gradients that the phase before gave.
  LOCKSTEP_INLINE GateGradients retreat(int phase, bool live, const Fetched& raw, float product,
                                        CellState& carried) const {
    CellTape tape{{}, narrow().decode(raw.previous), memory().decode(raw.memory)};
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) tape.gate[g] = wide().decode(raw.gate[g]);
    CellState next = carried;
    GateGradients gradients{};
    cell.backward(phase, tape, phase == cell.phases() - 1 ? product + narrow().decode(raw.output) : product, next,
                  gradients);
    carried = {live ? next.h : carried.h, live ? next.c : carried.c};
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      gradients.projected[g] = live ? gradients.projected[g] : 0;
      gradients.recurrent[g] = live ? gradients.recurrent[g] : 0;
    }
    return gradients;
  }

  template <int Width>
  LOCKSTEP_INLINE void save(const Buffers& buffers, int phase, int row, int unit,
                            const GateGradients* gradients) const {
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (!cell.is_in(phase, g)) continue;
      wide().store_run<Width>(gate_in(buffers.at[BackwardSlot::projected], g), row, unit,
                              [&](int i) { return gradients[i].projected[g]; });
      if (cell.has_one_gradient()) continue;
      wide().store_run<Width>(gate_in(buffers.at[BackwardSlot::recurrent], g), row, unit,
                              [&](int i) { return gradients[i].recurrent[g]; });
    }
  }

  // Zeroes the ends of the rows that matrix products will read. A sequence's units share its steps.
  LOCKSTEP_INLINE void pad_columns(const Buffers& buffers, int sequence, int unit) const {
    for (int row = sequence * steps + unit; row < (sequence + 1) * steps; row += units) {
      if (backward != 0) {
        wide().zero_row_end(buffers.at[BackwardSlot::projected], row);
        if (!cell.has_one_gradient()) wide().zero_row_end(buffers.at[BackwardSlot::recurrent], row);
      } else {
        narrow().zero_row_end(buffers.at[ForwardSlot::output], row);
        if (keeps_tape != 0) narrow().zero_row_end(buffers.at[ForwardSlot::previous], row);
        if (keeps_tape != 0 && cell.phases() > 1) memory().zero_row_end(buffers.at[ForwardSlot::memory], row);
      }
    }
  }

  // Writes the zeros of the steps from `first` on, at which no sequence nearby is live.
  LOCKSTEP_INLINE void pad_steps(const Buffers& buffers, int sequence, int unit, int first) const {
    const GateGradients no_gradients{};
    const CellState no_state{};
    const CellTape no_tape{};
    for (int row = sequence * steps + first; row < (sequence + 1) * steps; ++row) {
      LOCKSTEP_UNROLL
      for (int phase = 0; phase < cell.phases(); ++phase) {
        if (backward != 0) {
          save<1>(buffers, phase, row, unit, &no_gradients);
        } else {
          save<1>(buffers, phase, Moment{row, false}, unit, &no_state, &no_tape);
        }
      }
    }
  }
};

}  // namespace lockstep
