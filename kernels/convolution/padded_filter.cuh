// Lets cuDNN take the zeros that pad each pixel for channels, by giving it a filter with zeros to match.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// weight [filters, taps x channels] -> filter [padded filters, taps, padded channels], or back
struct PadFilter {
  static constexpr const char* kName = "PadFilter";
  static constexpr const char* kHeader = "kernels/convolution/padded_filter.cuh";
  Layout source, result;
  int taps, channels;
  int back;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    result.store_pack(buffers.at[1], at.row, at.col, make_pack([&](int i) {
                        const int col = smaller(at.col + i, result.cols - 1);
                        if (back != 0)
                          return source.load(buffers.at[0], at.row * taps + col / channels, col % channels);
                        const bool exists = at.row / taps < source.rows && col < channels;
                        return exists ? source.load(buffers.at[0], at.row / taps, at.row % taps * channels + col) : 0;
                      }));
  }
};

}  // namespace lockstep
