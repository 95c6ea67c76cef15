// Copies between layouts. Rows are padded, so even a plain reshape moves data.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// source -> result. Counting elements without padding, each block of [outer, inner] becomes [inner, outer].
struct Rearrange {
  static constexpr const char* kName = "Rearrange";
  static constexpr const char* kHeader = "kernels/reshape/reshape.cuh";
  Layout source, result;
  int outer, inner;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    result.store_pack(buffers.at[1], at.row, at.col, make_pack([&](int i) -> float {
                        if (at.col + i >= result.cols) return 0;
                        const int index = at.row * result.cols + at.col + i;
                        const int within = index % (outer * inner);
                        const int from = index - within + within % outer * inner + within / outer;
                        return source.load(buffers.at[0], from / source.cols, from % source.cols);
                      }));
  }
};

// source -> result, where result[r, c] = source[r, c + shift], or 0 outside the source
struct ShiftColumns {
  static constexpr const char* kName = "ShiftColumns";
  static constexpr const char* kHeader = "kernels/reshape/reshape.cuh";
  Layout source, result;
  int shift;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    result.store_pack(buffers.at[1], at.row, at.col, make_pack([&](int i) {
                        const int col = at.col + i + shift;
                        return col >= 0 && col < source.cols ? source.load(buffers.at[0], at.row, col) : 0;
                      }));
  }
};

}  // namespace lockstep
