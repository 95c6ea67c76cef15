// The general path of convolution: windows become rows of [groups, taps, channels per group] for a matrix product.
#pragma once

#include "kernels/convolution/window.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

struct PatchGeometry {
  Window window;
  Layout image, patches;
  int group_channels;

  constexpr int column(int tap, int channel) const {
    return (channel / group_channels * window.taps() + tap) * group_channels + channel % group_channels;
  }
  constexpr int tap_of(int col) const { return col / group_channels % window.taps(); }
  constexpr int channel_of(int col) const {
    return col / (group_channels * window.taps()) * group_channels + col % group_channels;
  }
  constexpr bool moves_whole_packs() const { return group_channels % kPack == 0; }
};

// image -> patches
struct Unfold {
  static constexpr const char* kName = "Unfold";
  static constexpr const char* kHeader = "kernels/convolution/unfold.cuh";
  PatchGeometry shape;

  constexpr int items() const { return shape.patches.rows * shape.patches.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.patches, item);
    Pack values = splat(0);
    if (shape.moves_whole_packs()) {
      const int row = shape.window.source_row(at.row, shape.tap_of(at.col));
      if (row >= 0) values = shape.image.load_pack(buffers.at[0], row, shape.channel_of(at.col));
    } else {
      values = make_pack([&](int i) {
        const int col = at.col + i;
        const int row = col < shape.patches.cols ? shape.window.source_row(at.row, shape.tap_of(col)) : -1;
        return row < 0 ? 0 : shape.image.load(buffers.at[0], row, shape.channel_of(col));
      });
    }
    shape.patches.store_pack(buffers.at[1], at.row, at.col, values);
  }
};

// patches -> image, each pixel the sum of its copies: the gradient of Unfold
struct Fold {
  static constexpr const char* kName = "Fold";
  static constexpr const char* kHeader = "kernels/convolution/unfold.cuh";
  PatchGeometry shape;

  constexpr int items() const { return shape.image.rows * shape.image.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.image, item);
    Pack total = splat(0);
    shape.window.for_each_cover(at.row, [&](int row, int tap) {
      if (shape.moves_whole_packs()) {
        total = total + shape.patches.load_pack(buffers.at[0], row, shape.column(tap, at.col));
        return;
      }
      total =
          total + make_pack([&](int i) {
            const int channel = at.col + i;
            return channel < shape.image.cols ? shape.patches.load(buffers.at[0], row, shape.column(tap, channel)) : 0;
          });
    });
    shape.image.store_pack(buffers.at[1], at.row, at.col, total);
  }
};

}  // namespace lockstep
