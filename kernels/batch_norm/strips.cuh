// What the kernels of batch normalization share: how they walk a tensor, and which of its rows count.
#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// The rows of a float tensor [kScalingRows, channels], with which y = (x - mean) * scale + shift.
enum ScalingRow : int { kMeanRow, kScaleRow, kShiftRow, kInverseDeviationRow, kInverseCountRow, kScalingRows };

// Empty slots and steps past a sequence's length are absent. Buffer 0 holds the lengths if ragged, else the cursor.
struct Presence {
  int rows_per_example;
  int ragged;

  // Returns a function of the row.
  LOCKSTEP_INLINE auto test(const Buffers& buffers) const {
    const int filled_rows = ragged == 0 ? buffers.as<Cursor>(0)->filled_slots() * rows_per_example : 0;
    return [*this, filled_rows, lengths = buffers.as<int>(0)](int row) {
      return ragged == 0 ? row < filled_rows : row % rows_per_example < lengths[row / rows_per_example];
    };
  }
};

template <class Team>
concept Convolving = requires(const Team& team) {
  team.product(0);
};

// Takes every `Step`-th of `count` places from `first` on, with `Depth` loads under way at once.
template <int Depth, int Step, class RowAt, class Load, class Use>
LOCKSTEP_INLINE void walk_rows(int first, int count, RowAt row_at, Load load, Use use) {
#ifdef __CUDACC_RTC__
#pragma unroll 1
#endif
  for (; first < count; first += Depth * Step) {
    decltype(load(0)) loaded[Depth];
    LOCKSTEP_UNROLL
    for (int i = 0; i < Depth; ++i) loaded[i] = load(row_at(smaller(first + i * Step, count - 1)));
    LOCKSTEP_UNROLL
    for (int i = 0; i < Depth; ++i) {
      if (i == 0 || first + i * Step < count) use(row_at(first + i * Step), loaded[i]);
    }
  }
}

// An item is one pack of columns in one of `parts` runs of rows, so a thread keeps its channels' figures in registers.
struct Strips {
  static constexpr int kThreads = 256;
  Layout layout;
  Presence presence;
  int parts;
  int backwards;  // starts with the last rows, which the kernel before has left in the cache

  // At least `least_rows` for each thread, in about `most_blocks` blocks at most.
  static constexpr Strips of(const Layout& layout, const Presence& presence, int least_rows, int most_blocks,
                             bool backwards) {
    Strips strips{layout, presence, 1, backwards ? 1 : 0};
    const int most_parts = larger(most_blocks * strips.team().interleave / layout.packs(), 1);
    strips.parts = smaller(ceil_div(layout.rows, least_rows * strips.team().size), most_parts);
    strips.parts = ceil_div(layout.rows, strips.run());
    return strips;
  }

  // Few parts, since each leaves figures to merge.
  static constexpr Strips for_sums(const Layout& layout, const Presence& presence) {
    return of(layout, presence, 8, 1056, true);
  }
  static constexpr Strips for_writing(const Layout& layout, const Presence& presence) {
    return of(layout, presence, 8, 8448, false);
  }

  constexpr TeamShape team() const {
    const int interleave = power_of_two_for(layout.packs(), 16);
    return {kThreads / interleave, interleave};
  }
  constexpr int items() const { return parts * layout.packs(); }
  constexpr int run() const { return round_up(ceil_div(layout.rows, parts), team().size); }
  constexpr int part_of(int item) const {
    return backwards != 0 ? parts - 1 - item / layout.packs() : item / layout.packs();
  }
  constexpr int col_of(int item) const { return item % layout.packs() * kPack; }

  // For figures of each channel.
  constexpr Layout floats() const { return {DType::f32, 0, layout.cols, layout.pitch}; }
  // A ReLU's mask has one byte for each pack.
  constexpr int mask_index(int row, int col) const { return row * layout.packs() + col / kPack; }

  // Calls use(row, fetch(row)) for this thread's rows. A convolution's team has its own way through them.
  template <int Depth, class Team, class Load, class Use>
  LOCKSTEP_INLINE void walk(int item, const Team& team, Load fetch, Use use) const {
    if constexpr (Convolving<Team>) {
      team.template walk<Depth>(fetch, use);
    } else {
      const int begin = part_of(item) * run();
      const int count = smaller(run(), layout.rows - begin);
      const auto row_at = [&](int place) { return begin + (backwards != 0 ? count - 1 - place : place); };
      walk_rows<Team::kSize == 1 ? 1 : Depth, Team::kSize>(team.member, count, row_at, fetch, use);
    }
  }

  // A convolution's team has one of the tensors at hand, and leaves that buffer alone.
  template <class Team>
  LOCKSTEP_INLINE Pack load(const Team& team, const Buffers& buffers, int buffer, int row, int col) const {
    if constexpr (Convolving<Team>) {
      if (buffer == Team::kBuffer) return team.product(row);
    }
    return layout.load_pack(buffers.at[buffer], row, col);
  }
};

}  // namespace lockstep
