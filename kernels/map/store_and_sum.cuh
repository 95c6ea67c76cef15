// A GPU's way to store an expression and sum its rows in one pass, as for an activation's gradient and a bias's.
#pragma once

#include "kernels/map/expression.cuh"

namespace lockstep {

// the expression's operands -> the expression, and its sums over runs of rows [parts, columns]
struct StoreAndSumRows {
  static constexpr const char* kName = "StoreAndSumRows";
  static constexpr const char* kHeader = "kernels/map/store_and_sum.cuh";
  static constexpr int kTeam = 32, kRowsAtOnce = 4, kMostParts = 512;
  Expression expression;
  Layout result, parts;

  static constexpr int parts_for(int rows) { return smaller(ceil_div(rows, kTeam * kRowsAtOnce), kMostParts); }
  constexpr int items() const { return parts.rows * parts.packs(); }
  static constexpr TeamShape team() { return {kTeam, 8}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const PackPlace at(parts, item);
    Pack total = splat(0);
    for (int first = at.row * kTeam * kRowsAtOnce + team.member; first < result.rows;
         first += parts.rows * kTeam * kRowsAtOnce) {
      Pack values[kRowsAtOnce];  // stored last, so that no load waits behind a store
      LOCKSTEP_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r)
        values[r] = expression.evaluate<Team>(smaller(first + r * kTeam, result.rows - 1), at.col, buffers);
      LOCKSTEP_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (first + r * kTeam >= result.rows) continue;
        result.store_pack(buffers.at[expression.operand_count], first + r * kTeam, at.col, values[r]);
        total = total + values[r];
      }
    }
    total = team.sum(total);
    if (team.member == 0) parts.store_pack(buffers.at[expression.operand_count + 1], at.row, at.col, total);
  }
};

}  // namespace lockstep
