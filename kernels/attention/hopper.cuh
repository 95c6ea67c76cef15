// Attention's gradient on a Hopper GPU, for bf16 heads of 64. One launch finds the queries' gradients, and a second
// those of the keys and values. Each computes the scores anew, so no two blocks add to one sum and no scores are
// stored.
#pragma once

#include "kernels/attention/shape.cuh"

namespace lockstep {

// projected, seen, steps, mixed, log_sums, mixed's gradient -> projected's gradient, notes
// The first launch leaves notes on each tile of queries: their log sums in base 2, then their dot(mixed, its gradient).
struct HopperAttendGradient {
  static constexpr const char* kName = "HopperAttendGradient";
  static constexpr const char* kHeader = "kernels/attention/hopper_gradient.cuh";
  static constexpr int kTile = 64, kThreads = 128, kStages = 3, kNotesBuffer = 7;
  static constexpr int kTileBytes = kTile * kTile * 2, kNoteBytes = 2 * kTile * sizeof(float);
  AttentionShape shape;
  int for_keys;

  constexpr int tiles() const { return ceil_div(shape.steps, kTile); }
  // A block keeps these in registers, while the other side's tiles pass through its stages, two tensors at a time.
  constexpr int own_tiles() const { return for_keys != 0 ? 1 : 2; }
  constexpr int blocks_per_head() const { return ceil_div(tiles(), own_tiles()); }
  constexpr int blocks() const { return shape.batch * shape.heads * blocks_per_head(); }
  constexpr int shared_tiles() const { return 2 * kStages + (for_keys != 0 ? 2 : 3) * own_tiles(); }
  constexpr int shared_bytes() const { return shared_tiles() * kTileBytes + for_keys * kStages * kNoteBytes; }
  constexpr long long note_bytes() const { return 1LL * shape.batch * shape.heads * tiles() * kNoteBytes; }

  template <class Fixed>
  static void run(const Buffers& buffers);
};

}  // namespace lockstep
