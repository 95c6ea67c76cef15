#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// Moves a stateful layer's state [slots, units] to or from its store, which has a row for each of the rank's lanes.
// Loading: cursor, store -> state, which is 0 at an epoch's start. Saving: cursor, state -> store.
struct CarryState {
  static constexpr const char* kName = "CarryState";
  static constexpr const char* kHeader = "kernels/recurrence/carry.cuh";
  Layout state;
  int saves;

  constexpr int items() const { return state.rows * state.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(state, item);
    const Cursor& cursor = *buffers.as<Cursor>(0);
    const int lane = cursor.micro_batch * state.rows + at.row;
    const bool starts_afresh = saves == 0 && cursor.step % cursor.sharding.steps_per_epoch() == 0;
    const Pack values = state.load_pack(buffers.at[1], saves != 0 ? at.row : lane, at.col);
    // What a skipped step left that is not finite must not spoil the steps after it.
    const Pack kept = make_pack([&](int i) { return !starts_afresh && fabsf(values[i]) <= -kLowest ? values[i] : 0; });
    state.store_pack(buffers.at[2], saves != 0 ? lane : at.row, at.col, kept);
  }
};

}  // namespace lockstep
