// A GPU's three ways to traverse an expression. Each takes the expression's operands, then the result.
#pragma once

#include "kernels/map/expression.cuh"

namespace lockstep {

// Calls visit(i) for a member's share of 0 up to `count`, which is at most `Most`. Most shares are short, and as
// straight code their loads overlap.
template <int Most, class Team, class Visit>
LOCKSTEP_INLINE void for_own_share(const Team& team, int count, Visit visit) {
  if constexpr (Most <= 4 * Team::kSize) {
    LOCKSTEP_UNROLL
    for (int first = 0; first < Most; first += Team::kSize) {
      if (first + team.member < count) visit(first + team.member);
    }
  } else {
    for (int i = team.member; i < count; i += Team::kSize) visit(i);
  }
}

// result[r, c] = expression(r, c)
struct MapElements {
  static constexpr const char* kName = "MapElements";
  static constexpr const char* kHeader = "kernels/map/map.cuh";
  Expression expression;
  Layout result;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    store_pack<Team::kBody.result>(buffers.at[expression.operand_count], at.row, at.col,
                                   expression.evaluate<Team>(at.row, at.col, buffers));
  }
};

// result[g, c] = sum of expression(r, c) over the g-th run of consecutive rows; the last run may be short
struct SumRows {
  static constexpr const char* kName = "SumRows";
  static constexpr const char* kHeader = "kernels/map/map.cuh";
  Expression expression;
  Layout result;

  constexpr int run() const { return ceil_div(expression.domain.rows, result.rows); }
  constexpr int items() const { return result.rows * result.packs(); }
  constexpr TeamShape team() const {
    const int interleave = power_of_two_for(result.packs(), 4);
    return {power_of_two_for(run() / 4, 512 / interleave), interleave};
  }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const PackPlace at(result, item);
    constexpr int kRun = Team::kBody.run(), kRows = Team::kBody.expression.domain.rows;
    const int first = at.row * kRun;
    Pack total = splat(0);
    for_own_share<kRun>(team, kRun * result.rows == kRows ? kRun : smaller(kRun, kRows - first),
                        [&](int row) { total = total + expression.evaluate<Team>(first + row, at.col, buffers); });
    total = team.sum(total);
    if (team.member == 0) store_pack<Team::kBody.result>(buffers.at[expression.operand_count], at.row, at.col, total);
  }
};

// result[r, 0] = sum of expression(r, c) over all columns
struct SumColumns {
  static constexpr const char* kName = "SumColumns";
  static constexpr const char* kHeader = "kernels/map/map.cuh";
  Expression expression;
  Layout result;

  constexpr int items() const { return result.rows; }
  constexpr TeamShape team() const { return {power_of_two_for(expression.domain.packs() / 2, 256)}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int row, const Team& team, const Buffers& buffers) const {
    Pack lanes = splat(0);
    constexpr int kPacks = Team::kBody.expression.domain.packs();
    for_own_share<kPacks>(team, kPacks, [&](int pack) {
      lanes = lanes + expression.domain.masked(expression.evaluate<Team>(row, pack * kPack, buffers), pack * kPack, 0);
    });
    const float total = team.sum(sum_of(lanes));
    if (team.member == 0) result.store(buffers.at[expression.operand_count], row, 0, total);
  }
};

}  // namespace lockstep
