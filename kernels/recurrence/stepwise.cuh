// The element-wise part of the stepwise engine, which alternates with a matrix product on any device.
#pragma once

#include "kernels/recurrence/sweep.cuh"

namespace lockstep {

// A sweep's buffers, the product and the next product's vectors. Buffers::argument is the step.
// The running state lives in the sweep's final state.
struct CellStep {
  static constexpr const char* kName = "CellStep";
  static constexpr const char* kHeader = "kernels/recurrence/stepwise.cuh";
  static constexpr int kProduct = ForwardSlot::scratch, kFed = kProduct + 1;
  static constexpr int kStart = -1, kEnd = -2;
  Sweep sweep;
  int phase;  // or kStart, or kEnd, which adds the last product to a backward pass's result

  // Forward, a phase multiplies `units` values and gets its gates; backward, the other way round.
  static constexpr Layout gate_side(const Sweep& sweep) {
    return sweep.matrix(sweep.type, sweep.batch, sweep.cell.gates_in(0) * sweep.units);
  }
  static constexpr Layout unit_side(const Sweep& sweep) { return sweep.matrix(sweep.type, sweep.batch, sweep.units); }

  constexpr int items() const { return sweep.batch * sweep.units; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const int sequence = item / sweep.units;
    const int unit = item % sweep.units;
    if (phase == kStart) {
      const CellState start = sweep.load_start(buffers, sequence, unit);
      sweep.store_end(buffers, sequence, unit, start);
      sweep.pad_columns(buffers, sequence, unit);
      if (unit == 0)
        (sweep.backward != 0 ? gate_side(sweep) : unit_side(sweep)).zero_row_end(buffers.at[kFed], sequence);
      unit_side(sweep).store(buffers.at[sweep.backward != 0 ? kProduct : kFed], sequence, unit,
                             sweep.backward != 0 ? 0 : start.h);
      return;
    }
    CellState state{sweep.state().load(buffers.at[sweep.end_slot()], sequence, unit),
                    sweep.state().load(buffers.at[sweep.end_slot() + 1], sequence, unit)};
    if (phase == kEnd) {
      state.h += unit_side(sweep).load(buffers.at[kProduct], sequence, unit);
    } else {
      const Moment at = sweep.moment(sequence, buffers.as<int>(ForwardSlot::lengths)[sequence], buffers.argument);
      sweep.backward != 0 ? retreat(buffers, sequence, unit, at, state) : advance(buffers, sequence, unit, at, state);
    }
    sweep.store_end(buffers, sequence, unit, state);
  }

 private:
  constexpr int column(int gate, int unit) const { return (gate - Cell::first_gate(phase)) * sweep.units + unit; }

  LOCKSTEP_INLINE void advance(const Buffers& buffers, int sequence, int unit, Moment at, CellState& state) const {
    float recurrent[kMostGates] = {};
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (sweep.cell.is_in(phase, g))
        recurrent[g] =
            gate_side(sweep).load(buffers.at[kProduct], sequence, column(g, unit)) + sweep.bias(buffers, g, unit);
    }
    CellTape tape{};
    const float fed = sweep.advance(phase, at.live, sweep.fetch(buffers, at.row, unit), recurrent, state, tape);
    unit_side(sweep).store(buffers.at[kFed], sequence, unit, fed);
    sweep.save(buffers, phase, at, unit, state.h, tape);
  }

  LOCKSTEP_INLINE void retreat(const Buffers& buffers, int sequence, int unit, Moment at, CellState& carried) const {
    const float product = unit_side(sweep).load(buffers.at[kProduct], sequence, unit);
    const GateGradients gradients = sweep.retreat(phase, at.live, sweep.fetch(buffers, at.row, unit), product, carried);
    sweep.save(buffers, phase, at.row, unit, gradients);
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (sweep.cell.is_in(phase, g))
        gate_side(sweep).store(buffers.at[kFed], sequence, column(g, unit), gradients.recurrent[g]);
    }
  }
};

}  // namespace lockstep
