#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// values -> [rows, packs] bytes, with a bit for each value above 0. Opcode::sign reads them.
struct PackSigns {
  static constexpr const char* kName = "PackSigns";
  static constexpr const char* kHeader = "kernels/map/signs.cuh";
  Layout values, signs;

  constexpr int items() const { return values.rows * values.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(values, item);
    const Pack pack = values.load_pack(buffers.at[0], at.row, at.col);
    write_as(signs.address(buffers.at[1], at.row, at.col / kPack), signs_of(pack));
  }
};

}  // namespace lockstep
