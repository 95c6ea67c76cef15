// A table [most steps, columns] whose row t is added to step t of every sequence.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// sequences, table -> their sum
struct AddPositions {
  static constexpr const char* kName = "AddPositions";
  static constexpr const char* kHeader = "kernels/embedding/positions.cuh";
  Layout sequences, table;
  int steps;

  constexpr int items() const { return sequences.rows * sequences.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(sequences, item);
    sequences.store_pack(
        buffers.at[2], at.row, at.col,
        sequences.load_pack(buffers.at[0], at.row, at.col) + table.load_pack(buffers.at[1], at.row % steps, at.col));
  }
};

// the sum's gradient -> the table's
struct SumByPosition {
  static constexpr const char* kName = "SumByPosition";
  static constexpr const char* kHeader = "kernels/embedding/positions.cuh";
  Layout gradient, table;
  int steps;

  constexpr int items() const { return table.rows * table.packs(); }
  constexpr TeamShape team() const { return {power_of_two_for(gradient.rows / steps / 8, 64), 4}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const PackPlace at(table, item);
    Pack total = splat(0);
    for (int example = team.member; at.row < steps && example < gradient.rows / steps; example += Team::kSize)
      total = total + gradient.load_pack(buffers.at[0], example * steps + at.row, at.col);
    total = team.sum(total);
    if (team.member == 0) table.store_pack(buffers.at[1], at.row, at.col, total);
  }
};

}  // namespace lockstep
