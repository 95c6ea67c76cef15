// The general path of convolution: windows become rows of [groups, taps, channels per group] for a matrix product.
#pragma once

#include "kernels/math/layout.cuh"
#include "kernels/math/window.cuh"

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

  // Calls visit(pixel, copy, count) with the addresses of each run of floats that is contiguous on both sides.
  template <class Visit>
  LOCKSTEP_INLINE void for_each_run(void* pixels, void* copies, Visit visit) const {
    const auto run = [&](int out, int col, int in, int channel, int count) {
      visit(static_cast<float*>(pixels) + 1LL * in * image.pitch + channel,
            static_cast<float*>(copies) + 1LL * out * patches.pitch + col, count);
    };
    if (group_channels == image.pitch && window.width.dilation == 1) {
      return window.for_each_line(image.rows, [&](int out, int tap, int in, int taps) {
        run(out, tap * group_channels, in, 0, taps * group_channels);
      });
    }
    window.for_each_tap(image.rows, [&](int out, int tap, int in) {
      for (int channel = 0; channel < image.cols; channel += group_channels)
        run(out, channel * window.taps() + tap * group_channels, in, channel, group_channels);
    });
  }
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

  LOCKSTEP_INLINE void on_host(const Buffers& buffers) const {
    if (shape.image.type != DType::f32) return each_item(*this, buffers);
    shape.patches.zero(buffers.at[1]);
    shape.for_each_run(buffers.at[0], buffers.at[1],
                       [](const float* __restrict pixel, float* __restrict copy, int count) {
                         for (int i = 0; i < count; ++i) copy[i] += pixel[i];
                       });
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

  LOCKSTEP_INLINE void on_host(const Buffers& buffers) const {
    if (shape.image.type != DType::f32) return each_item(*this, buffers);
    shape.image.zero(buffers.at[1]);
    shape.for_each_run(buffers.at[1], buffers.at[0],
                       [](float* __restrict pixel, const float* __restrict copy, int count) {
                         for (int i = 0; i < count; ++i) pixel[i] += copy[i];
                       });
  }
};

}  // namespace lockstep
