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

// sources -> result. A source's column c goes to column c + its `start`, if that exists; other columns become 0.
struct PlaceColumns {
  static constexpr const char* kName = "PlaceColumns";
  static constexpr const char* kHeader = "kernels/reshape/reshape.cuh";
  struct Source {
    Layout layout;
    int start;
    int repeat = 1;  // of each row
  };
  Layout result;
  int count;
  Source sources[2];

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    Pack values = part(sources[0], buffers.at[0], at);
    if (count > 1) values = values + part(sources[1], buffers.at[1], at);
    result.store_pack(buffers.at[count], at.row, at.col, values);
  }

 private:
  LOCKSTEP_INLINE static Pack part(const Source& source, void* base, const PackPlace& at) {
    const int first = at.col - source.start, row = at.row / source.repeat;
    const auto exists = [&](int col) { return col >= 0 && col < source.layout.cols; };
    if (source.start % kPack == 0)
      return exists(first) ? source.layout.masked(source.layout.load_pack(base, row, first), first, 0) : splat(0);
    return make_pack([&](int i) { return exists(first + i) ? source.layout.load(base, row, first + i) : 0; });
  }
};

}  // namespace lockstep
