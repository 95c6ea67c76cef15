#pragma once

#include "kernels/batch/cursor.cuh"

namespace lockstep {

// cursor -> lengths: `steps` for each slot that holds an example, and 0 for the others
struct FullLengths {
  static constexpr const char* kName = "FullLengths";
  static constexpr const char* kHeader = "kernels/map/lengths.cuh";
  int slots, steps;

  constexpr int items() const { return slots; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int slot, const Team& /*team*/, const Buffers& buffers) const {
    buffers.as<int>(1)[slot] = buffers.as<Cursor>(0)->is_filled(slot) ? steps : 0;
  }
};

}  // namespace lockstep
