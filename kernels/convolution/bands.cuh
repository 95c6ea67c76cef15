// A strided convolution of few channels, as one that suits tensor cores. Each pixel of a band holds all that a
// window covers in `stride` lines of the image. A window is then a short column of bands, and moves by one.
// That copies each element far fewer times than unfolding does.
#pragma once

#include "kernels/math/layout.cuh"
#include "kernels/math/window.cuh"

namespace lockstep {

struct BandGeometry {
  Window window;
  int channels;

  constexpr int taps() const { return ceil_div(window.height.kernel, window.height.stride); }
  constexpr int lines() const { return window.height.output() + taps() - 1; }
  constexpr int used_cols() const { return window.height.stride * window.width.kernel * channels; }
  constexpr int cols() const { return round_up(used_cols(), 2 * kPack); }
  constexpr Window over_bands() const { return {{lines(), taps(), 1, 0, 1}, {window.width.output(), 1, 1, 0, 1}}; }
};

// image -> bands [batch, lines, output width, cols]
struct Bands {
  static constexpr const char* kName = "Bands";
  static constexpr const char* kHeader = "kernels/convolution/bands.cuh";
  BandGeometry shape;
  Layout image, bands;

  constexpr int items() const { return bands.rows * bands.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const WindowAxis& height = shape.window.height;
    const WindowAxis& width = shape.window.width;
    const PackPlace at(bands, item);
    const int line = at.row / width.output();
    bands.store_pack(buffers.at[1], at.row, at.col, make_pack([&](int i) {
                       const int tap = (at.col + i) / shape.channels;
                       const int y = height.source(line % shape.lines(), tap / width.kernel);
                       const int x = width.source(at.row % width.output(), tap % width.kernel);
                       const bool is_inside = y >= 0 && x >= 0 && at.col + i < shape.used_cols();
                       const int row = (line / shape.lines() * height.input + y) * width.input + x;
                       return is_inside ? image.load(buffers.at[0], row, (at.col + i) % shape.channels) : 0;
                     }));
  }
};

// weight [filters, taps x channels] -> filter [filters, taps of bands, 1, cols], or back
struct BandFilter {
  static constexpr const char* kName = "BandFilter";
  static constexpr const char* kHeader = "kernels/convolution/bands.cuh";
  BandGeometry shape;
  Layout source, result;
  int back;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    const int used = shape.used_cols();
    result.store_pack(
        buffers.at[1], at.row, at.col, make_pack([&](int i) {
          const int col = smaller(at.col + i, result.cols - 1);
          if (back != 0) return source.load(buffers.at[0], at.row * shape.taps() + col / used, col % used);
          const int from = at.row % shape.taps() * used + col;
          return col < used && from < source.cols ? source.load(buffers.at[0], at.row / shape.taps(), from) : 0;
        }));
  }
};

}  // namespace lockstep
