// source -> result: the greatest of some elements, or NaN if any of them is.
#pragma once

#include "kernels/math/extremes.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// result[g, c] is over the g-th run of consecutive rows.
struct MaxOfRows {
  static constexpr const char* kName = "MaxOfRows";
  static constexpr const char* kHeader = "kernels/map/maxima.cuh";
  Layout source, result;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    const int run = source.rows / result.rows;
    Pack greatest = source.load_pack(buffers.at[0], at.row * run, at.col);
    for (int row = 1; row < run; ++row) {
      const Pack next = source.load_pack(buffers.at[0], at.row * run + row, at.col);
      greatest = make_pack([&](int i) { return maximum_of(greatest[i], next[i]); });
    }
    result.store_pack(buffers.at[1], at.row, at.col, greatest);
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
    // A team's max() passes over NaN, and its sum() does not.
    const float not_a_number = team.sum(is_nan(own) ? own : 0.0F);
    const float greatest = team.max(own);
    if (team.member == 0) result.store(buffers.at[1], row, 0, is_nan(not_a_number) ? not_a_number : greatest);
  }
};

}  // namespace lockstep
