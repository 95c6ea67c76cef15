// The element-wise part of the stepwise engine, which alternates with a matrix product on any device.
#pragma once

#include "kernels/recurrence/sweep.cuh"

namespace lockstep {

// A sweep's buffers, the product and the next product's vectors. Buffers::argument is the step.
// The running state lives in the sweep's final state, except for an h that only the next product needs.
struct CellStep {
  static constexpr const char* kName = "CellStep";
  static constexpr const char* kHeader = "kernels/recurrence/stepwise.cuh";
  static constexpr int kProduct = ForwardSlot::scratch, kFed = kProduct + 1;
  static constexpr int kStart = -1, kEnd = -2;
  static constexpr int kWide = 4;
  Sweep sweep;
  int phase;      // or kStart, or kEnd, which adds the last product to a backward pass's result
  int width = 1;  // units per thread: 1 or kWide

  // Forward, a phase multiplies `units` values and gets its gates; backward, the other way round.
  static constexpr Layout gate_side(const Sweep& sweep) {
    return sweep.matrix(sweep.type, sweep.batch, sweep.cell.gates_in(0) * sweep.units);
  }
  static constexpr Layout unit_side(const Sweep& sweep) { return sweep.matrix(sweep.type, sweep.batch, sweep.units); }

  // Whether backward's products can read each step's gradients where they are saved, so that they need no second copy.
  static constexpr bool feeds_from_saved(const Sweep& sweep) {
    constexpr int kAligned = 128;  // elements; cuBLASLt is told that each step starts as well aligned as the first
    return sweep.backward != 0 && sweep.reversed == 0 && sweep.cell.phases() == 1 && sweep.wide().pitch % kAligned == 0;
  }

  constexpr int items() const { return sweep.batch * sweep.units / width; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const int sequence = item * width / sweep.units;
    const int unit = item * width % sweep.units;
    if (phase == kStart) return start(buffers, sequence, unit);
    if (phase == kEnd) {
      void* h = buffers.at[sweep.end_slot()];
      return sweep.state().store(
          h, sequence, unit,
          sweep.state().load(h, sequence, unit) + unit_side(sweep).load(buffers.at[kProduct], sequence, unit));
    }
    const Moment at = moment(buffers, sequence);
    // Only a GRU's step needs h in float32. Other cells meet it at a sequence's last step alone, which saves traffic.
    const bool keeps_h = sweep.cell.reads_previous() || buffers.argument + 1 == sweep.length(buffers, sequence);
    width == kWide ? step<kWide>(buffers, sequence, unit, at, keeps_h) : step<1>(buffers, sequence, unit, at, keeps_h);
  }

  // Training the usual cells gets loops in which every choice is a constant.
  template <int Case = 0>
  LOCKSTEP_INLINE void on_host(const Buffers& buffers) const {
    constexpr Cell kUsual{static_cast<CellKind>(Case / 2), Activation::tanh, Activation::sigmoid, 0, 0};
    if constexpr (kUsual.phases() == 1) {
      CellStep known = *this;
      known.phase = 0;
      known.sweep.cell = kUsual;
      known.sweep.type = DType::f32;
      known.sweep.backward = known.sweep.given_output_gradient = Case % 2;
      known.sweep.keeps_tape = 1 - Case % 2;
      if (known != *this) return on_host<Case + 1>(buffers);
      for (int sequence = 0; sequence < sweep.batch; ++sequence) {
        const Moment at = moment(buffers, sequence);
        LOCKSTEP_INDEPENDENT
        for (int unit = 0, end = at.live ? sweep.units : 0; unit < end; ++unit)
          known.step<1>(buffers, sequence, unit, {at.row, true}, true);
        for (int unit = 0; !at.live && unit < sweep.units; ++unit)
          known.step<1>(buffers, sequence, unit, {at.row, false}, true);
      }
    } else {
      each_item(*this, buffers);
    }
  }

  bool operator==(const CellStep&) const = default;

 private:
  LOCKSTEP_INLINE void* gate_in(void* tensor, int gate) const {
    return sweep.gate_in(tensor, gate - Cell::first_gate(phase));
  }

  LOCKSTEP_INLINE Moment moment(const Buffers& buffers, int sequence) const {
    return sweep.moment(sequence, sweep.length(buffers, sequence), buffers.argument);
  }

  LOCKSTEP_INLINE void start(const Buffers& buffers, int sequence, int unit) const {
    const CellState first = sweep.load_start(buffers, sequence, unit);
    sweep.store_end(buffers, sequence, unit, first);
    sweep.pad_columns(buffers, sequence, unit);
    if (unit == 0) (sweep.backward != 0 ? gate_side(sweep) : unit_side(sweep)).zero_row_end(buffers.at[kFed], sequence);
    unit_side(sweep).store(buffers.at[sweep.backward != 0 ? kProduct : kFed], sequence, unit,
                           sweep.backward != 0 ? 0 : first.h);
  }

  template <int Width>
  LOCKSTEP_INLINE void step(const Buffers& buffers, int sequence, int unit, Moment at, bool keeps_h) const {
    const Layout layout = sweep.state();
    const bool uses_c = sweep.cell.has_c() || sweep.cell.phases() > 1;
    void* h = buffers.at[sweep.end_slot()];
    void* c = buffers.at[sweep.end_slot() + 1];
    CellState states[Width] = {};
    Fetched raw[Width] = {};
    const auto load = [&](const Layout& from, void* tensor, float CellState::*part) {
      from.load_run<Width>(tensor, sequence, unit, [&](int i, unsigned bits) { states[i].*part = from.decode(bits); });
    };
    if (sweep.backward == 0 && !sweep.cell.reads_previous()) {
      load(unit_side(sweep), buffers.at[kFed], &CellState::h);  // for the tape
    } else if (keeps_h) {
      load(layout, h, &CellState::h);
    }
    if (uses_c) load(layout, c, &CellState::c);
    if (at.live) sweep.fetch<Width>(buffers, at.row, unit, raw);
    sweep.backward != 0 ? retreat<Width>(buffers, sequence, unit, at, raw, states)
                        : advance<Width>(buffers, sequence, unit, at, raw, states);
    if (!at.live) return;
    if (keeps_h) layout.store_run<Width>(h, sequence, unit, [&](int i) { return states[i].h; });
    if (uses_c) layout.store_run<Width>(c, sequence, unit, [&](int i) { return states[i].c; });
  }

  template <int Width>
  LOCKSTEP_INLINE void advance(const Buffers& buffers, int sequence, int unit, Moment at, const Fetched* raw,
                               CellState* states) const {
    const Layout product = gate_side(sweep);
    float recurrent[Width][kMostGates] = {};
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (!sweep.cell.is_in(phase, g)) continue;
      product.load_run<Width>(gate_in(buffers.at[kProduct], g), sequence, unit, [&](int i, unsigned bits) {
        recurrent[i][g] = product.decode(bits) + sweep.bias(buffers, g, unit + i);
      });
    }
    CellTape tapes[Width] = {};
    float fed[Width];
    LOCKSTEP_UNROLL
    for (int i = 0; i < Width; ++i) fed[i] = sweep.advance(phase, at.live, raw[i], recurrent[i], states[i], tapes[i]);
    unit_side(sweep).store_run<Width>(buffers.at[kFed], sequence, unit, [&](int i) { return fed[i]; });
    sweep.save<Width>(buffers, phase, at, unit, states, tapes);
  }

  template <int Width>
  LOCKSTEP_INLINE void retreat(const Buffers& buffers, int sequence, int unit, Moment at, const Fetched* raw,
                               CellState* carried) const {
    const Layout product = unit_side(sweep);
    GateGradients gradients[Width];
    product.load_run<Width>(buffers.at[kProduct], sequence, unit, [&](int i, unsigned bits) {
      gradients[i] = sweep.retreat(phase, at.live, raw[i], product.decode(bits), carried[i]);
    });
    sweep.save<Width>(buffers, phase, at.row, unit, gradients);
    if (feeds_from_saved(sweep)) return;
    LOCKSTEP_UNROLL
    for (int g = 0; g < kMostGates; ++g) {
      if (!sweep.cell.is_in(phase, g)) continue;
      gate_side(sweep).store_run<Width>(gate_in(buffers.at[kFed], g), sequence, unit,
                                        [&](int i) { return gradients[i].recurrent[g]; });
    }
  }
};

}  // namespace lockstep
