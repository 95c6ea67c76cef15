// source -> result: the greatest of some elements, or NaN if any of them is.
#pragma once

#include "kernels/math/extremes.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// A team's max() passes over NaN, and its sum() does not.
template <class Team>
LOCKSTEP_INLINE float greatest_in(const Team& team, float own) {
  const float not_a_number = team.sum(is_nan(own) ? own : 0.0F);
  const float greatest = team.max(own);
  return is_nan(not_a_number) ? not_a_number : greatest;
}

// result[g, c] is over the g-th run of consecutive rows.
// If it is ragged: lengths, source -> result, and how many rows tie for it. An empty run then gives 0.
struct MaxOfRows {
  static constexpr const char* kName = "MaxOfRows";
  static constexpr const char* kHeader = "kernels/map/maxima.cuh";
  Layout source, result;
  int ragged = 0;

  constexpr int run() const { return source.rows / result.rows; }
  constexpr int items() const { return result.rows * result.packs(); }
  constexpr TeamShape team() const {
    const int interleave = power_of_two_for(result.packs(), 4);
    return {power_of_two_for(run() / 8, 256 / interleave), interleave};
  }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const PackPlace at(result, item);
    const int count = ragged != 0 ? smaller(buffers.as<int>(0)[at.row], run()) : run();
    Pack own = splat(__builtin_bit_cast(float, 0xff800000U));  // minus infinity
    Pack ties = splat(0);
    for (int row = team.member; row < count; row += Team::kSize) {
      const Pack next = source.load_pack(buffers.at[ragged], at.row * run() + row, at.col);
      ties = make_pack([&](int i) { return own[i] < next[i] ? 1 : ties[i] + (own[i] == next[i] ? 1.0F : 0.0F); });
      own = make_pack([&](int i) { return maximum_of(own[i], next[i]); });
    }
    const Pack greatest = make_pack([&](int i) { return greatest_in(team, own[i]); });
    if (ragged != 0) ties = team.sum(make_pack([&](int i) { return own[i] == greatest[i] ? ties[i] : 0; }));
    if (team.member != 0) return;
    result.store_pack(buffers.at[ragged + 1], at.row, at.col, count > 0 ? greatest : splat(0));
    if (ragged != 0) result.store_pack(buffers.at[3], at.row, at.col, ties);
  }
};

// lengths, source, result, ties, dy -> dx, for a ragged MaxOfRows
struct MaxOfRowsGradient {
  static constexpr const char* kName = "MaxOfRowsGradient";
  static constexpr const char* kHeader = "kernels/map/maxima.cuh";
  Layout source, result, dy;

  constexpr int items() const { return source.rows * source.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(source, item);
    const int run = source.rows / result.rows, example = at.row / run;
    Pack dx = splat(0);
    if (at.row % run < buffers.as<int>(0)[example]) {
      const Pack values = source.load_pack(buffers.at[1], at.row, at.col);
      const Pack greatest = result.load_pack(buffers.at[2], example, at.col);
      const Pack ties = result.load_pack(buffers.at[3], example, at.col);
      const Pack whole = dy.load_pack(buffers.at[4], example, at.col);
      dx = make_pack([&](int i) { return values[i] == greatest[i] ? whole[i] / ties[i] : 0; });
    }
    source.store_pack(buffers.at[5], at.row, at.col, dx);
  }
};

// result[r, 0] is over all columns.
struct MaxOfColumns {
  static constexpr const char* kName = "MaxOfColumns";
  static constexpr const char* kHeader = "kernels/map/maxima.cuh";
  Layout source, result;

  constexpr int items() const { return result.rows; }
  constexpr TeamShape team() const { return {power_of_two_for(source.cols / 4, 32)}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int row, const Team& team, const Buffers& buffers) const {
    float own = source.load(buffers.at[0], row, 0);
    for (int col = team.member; col < source.cols; col += Team::kSize)
      own = maximum_of(own, source.load(buffers.at[0], row, col));
    const float greatest = greatest_in(team, own);
    if (team.member == 0) result.store(buffers.at[1], row, 0, greatest);
  }
};

}  // namespace lockstep
