// Normalization of each row, with the sum of a residual connection on the way in and on the way back.
// An RMS norm is the same without `centers`: it takes the mean for 0, and has no bias.
#pragma once

#include "kernels/math/own_packs.cuh"

namespace lockstep {

constexpr int kWidestLayerNorm = 16384;

struct RowStatistics {
  float mean, inverse_deviation;

  LOCKSTEP_INLINE float normalized(float x) const { return (x - mean) * inverse_deviation; }
};

// x, weight, bias -> y, each row's statistics
// If it adds, x is the sum of two: first, weight, bias, second -> y, each row's statistics, x
struct LayerNorm {
  static constexpr const char* kName = "LayerNorm";
  static constexpr const char* kHeader = "kernels/layer_norm/layer_norm.cuh";
  Layout x, y, weight;
  float eps;
  int centers = 1, adds = 0;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads(adds != 0 ? "first" : "x", "weight");
    if (centers != 0) names.reads("bias");
    names.writes("y", "statistics");
    if (adds == 0) return;
    names.reads("second");
    names.writes("x");
  }

  constexpr int items() const { return x.rows; }
  constexpr TeamShape team() const { return {power_of_two_for(ceil_div(x.packs(), 4), 512)}; }
  constexpr int own_packs() const { return ceil_div(x.packs(), team().size); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int row, const Team& team, const Buffers& buffers) const {
    const int outputs = 2 + centers + adds;
    Pack held[room_for_packs<Team>(kWidestLayerNorm)];
    Pack sums = splat(0);
    each_own_pack(x, team, [&](int own, int col) {
      held[own] = x.load_pack(buffers.at[0], row, col);
      // A term may come straight from a product that has not written its padding.
      if (adds != 0)
        held[own] = x.masked(as_stored(x.type, held[own] + x.load_pack(buffers.at[outputs - 1], row, col)), col, 0);
      sums = sums + held[own];
    });
    const float mean = centers != 0 ? team.sum(sum_of(sums)) / static_cast<float>(x.cols) : 0;

    Pack squares = splat(0);
    each_own_pack(x, team, [&](int own, int col) {
      if (adds != 0) x.store_pack(buffers.at[outputs + 2], row, col, held[own]);
      const Pack centered = x.masked(held[own] + splat(-mean), col, 0);
      squares = make_pack([&](int i) { return squares[i] + centered[i] * centered[i]; });
    });
    const RowStatistics statistics{mean, 1 / sqrtf(team.sum(sum_of(squares)) / static_cast<float>(x.cols) + eps)};
    if (team.member == 0) buffers.as<RowStatistics>(outputs + 1)[row] = statistics;

    each_own_pack(x, team, [&](int own, int col) {
      const Pack scale = weight.load_pack(buffers.at[1], 0, col);
      const Pack shift = centers != 0 ? weight.load_pack(buffers.at[2], 0, col) : splat(0);
      y.store_pack(buffers.at[outputs], row, col,
                   make_pack([&](int i) { return statistics.normalized(held[own][i]) * scale[i] + shift[i]; }));
    });
  }
};

// dy, x, each row's statistics, weight, another gradient of x (if it adds)
//   -> dx, then sums over runs of rows [parts, columns]: for the weight, for the bias and, if asked for, of dx
struct LayerNormGradient {
  static constexpr const char* kName = "LayerNormGradient";
  static constexpr const char* kHeader = "kernels/layer_norm/layer_norm.cuh";
  static constexpr int kRowsAtOnce = kPack / 2;  // their two sums each make one pack for the team to reduce
  Layout x, gradient, weight, parts;
  int centers = 1, adds = 0, sums_dx = 0;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("dy", "x", "statistics", "weight");
    if (adds != 0) names.reads("addend");
    names.writes("dx", "weight_parts");
    if (centers != 0) names.writes("bias_parts");
    if (sums_dx != 0) names.writes("dx_parts");
  }

  static constexpr int team_size(const Layout& x) { return power_of_two_for(x.packs(), 512); }
  // Enough to fill a GPU, and few enough that summing them costs little.
  static constexpr int parts_for(const Layout& x) {
    return smaller(ceil_div(x.rows, 4 * kRowsAtOnce), (1 << 16) / team_size(x));
  }

  constexpr int items() const { return parts.rows; }
  constexpr TeamShape team() const { return {team_size(x)}; }
  constexpr int own_packs() const { return ceil_div(x.packs(), team().size); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int part, const Team& team, const Buffers& buffers) const {
    Totals totals[room_for_packs<Team>(kWidestLayerNorm)];
    each_own_pack(x, team, [&](int own, int /*col*/) { totals[own] = {}; });
    // Every team takes the same number of turns, since a warp may hold several.
    for (int turn = 0; turn < ceil_div(x.rows, parts.rows * kRowsAtOnce); ++turn) {
      const int first = (turn * parts.rows + part) * kRowsAtOnce;
      each_own_pack(x, team,
                    [&](int /*own*/, int col) { prefetch_rows(first + parts.rows * kRowsAtOnce, col, buffers); });
      const Pack sums = team.sum(own_sums(first, team, buffers));
      each_own_pack(x, team, [&](int own, int col) { finish_rows(first, col, sums, totals[own], buffers); });
    }
    each_own_pack(x, team, [&](int own, int col) {
      parts.store_pack(buffers.at[dx_buffer() + 1], part, col, totals[own].weight);
      if (centers != 0) parts.store_pack(buffers.at[dx_buffer() + 2], part, col, totals[own].bias);
      if (sums_dx != 0) parts.store_pack(buffers.at[dx_buffer() + 2 + centers], part, col, totals[own].dx);
    });
  }

 private:
  struct Totals {
    Pack weight, bias, dx;
  };

  struct Loaded {
    Pack dy, normalized;
    float inverse_deviation;
  };

  constexpr int dx_buffer() const { return 4 + adds; }
  constexpr bool exists(int row) const { return x.rows % (parts.rows * kRowsAtOnce) == 0 || row < x.rows; }
  constexpr int existing(int row) const { return exists(row) ? row : 0; }

  LOCKSTEP_INLINE Loaded load(int row, int col, const Buffers& buffers) const {
    const RowStatistics statistics = buffers.as<RowStatistics>(2)[existing(row)];
    const Pack values = x.load_pack(buffers.at[1], existing(row), col);
    return {gradient.load_pack(buffers.at[0], existing(row), col),
            make_pack([&](int i) { return statistics.normalized(values[i]); }), statistics.inverse_deviation};
  }

  // Keeps the memory busy while the team reduces.
  LOCKSTEP_INLINE void prefetch_rows(int first, int col, const Buffers& buffers) const {
    if (first + kRowsAtOnce > x.rows) return;
    LOCKSTEP_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      prefetch(gradient.address(buffers.at[0], first + r, col));
      prefetch(x.address(buffers.at[1], first + r, col));
      if (adds != 0) prefetch(gradient.address(buffers.at[4], first + r, col));
    }
  }

  // For each row, the sums of dy * weight and of that times the normalized x.
  template <class Team>
  LOCKSTEP_INLINE Pack own_sums(int first, const Team& team, const Buffers& buffers) const {
    Pack sums = splat(0);
    each_own_pack(x, team, [&](int /*own*/, int col) {
      const Pack scale = weight.load_pack(buffers.at[3], 0, col);
      LOCKSTEP_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        const Loaded in = load(first + r, col, buffers);
        if (centers != 0) sums[r] += sum_of(make_pack([&](int i) { return in.dy[i] * scale[i]; }));
        sums[kRowsAtOnce + r] += sum_of(make_pack([&](int i) { return in.dy[i] * scale[i] * in.normalized[i]; }));
      }
    });
    return sums;
  }

  LOCKSTEP_INLINE void finish_rows(int first, int col, const Pack& sums, Totals& totals, const Buffers& buffers) const {
    const Pack scale = weight.load_pack(buffers.at[3], 0, col);
    const float share = 1 / static_cast<float>(x.cols);
    Pack dx[kRowsAtOnce];  // stored last, so that no load waits behind a store
    LOCKSTEP_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      const Loaded in = load(first + r, col, buffers);
      dx[r] = make_pack([&](int i) {
        const float along = sums[r] * share + in.normalized[i] * (sums[kRowsAtOnce + r] * share);
        return (in.dy[i] * scale[i] - along) * in.inverse_deviation;
      });
      if (adds != 0) dx[r] = dx[r] + gradient.load_pack(buffers.at[4], existing(first + r), col);
      if (!exists(first + r)) continue;
      totals.weight = make_pack([&](int i) { return totals.weight[i] + in.dy[i] * in.normalized[i]; });
      totals.bias = totals.bias + in.dy;
      if (sums_dx != 0) totals.dx = totals.dx + dx[r];
    }
    LOCKSTEP_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      if (exists(first + r)) gradient.store_pack(buffers.at[dx_buffer()], first + r, col, dx[r]);
    }
  }
};

}  // namespace lockstep
