// Images enlarged by whole factors. Bilinear weights are PyTorch's without align_corners.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

struct UpsampleAxis {
  // Two neighbouring input positions, and the second one's share.
  struct Between {
    int low, high;
    float fraction;
  };
  int input, factor, interpolates;

  constexpr int output() const { return input * factor; }

  constexpr Between source(int out) const {
    if (interpolates == 0) return {out / factor, out / factor, 0};
    const int halves = larger(2 * out + 1 - factor, 0);  // of output pixels, from the first input pixel's centre
    const int low = halves / (2 * factor);
    return {low, smaller(low + 1, input - 1),
            static_cast<float>(halves % (2 * factor)) / static_cast<float>(2 * factor)};
  }

  // How far an input pixel reaches past the output pixels that it covers.
  constexpr int margin() const { return interpolates != 0 ? factor / 2 : 0; }

  constexpr float share(int out, int in) const {
    if (interpolates == 0) return 1;
    if (out < 0 || out >= output()) return 0;
    const Between from = source(out);
    return (from.low == in ? 1 - from.fraction : 0) + (from.high == in ? from.fraction : 0);
  }

  constexpr int clamped(int out) const { return larger(0, smaller(out, output() - 1)); }
};

struct UpsampleGeometry {
  UpsampleAxis height, width;
  Layout input, output;
};

// input -> output
struct Upsample {
  static constexpr const char* kName = "Upsample";
  static constexpr const char* kHeader = "kernels/pool/upsample.cuh";
  UpsampleGeometry shape;

  constexpr int items() const { return shape.output.rows * shape.output.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.output, item);
    const int line = at.row / shape.width.output();
    const int top = line / shape.height.output() * shape.height.input;
    const UpsampleAxis::Between y = shape.height.source(line % shape.height.output());
    const UpsampleAxis::Between x = shape.width.source(at.row % shape.width.output());
    const auto pixel = [&](int i, int j) {
      return shape.input.load_pack(buffers.at[0], (top + i) * shape.width.input + j, at.col);
    };
    Pack values = pixel(y.low, x.low);
    if (shape.height.interpolates != 0) {
      values = blend(blend(values, pixel(y.low, x.high), x.fraction),
                     blend(pixel(y.high, x.low), pixel(y.high, x.high), x.fraction), y.fraction);
    }
    shape.output.store_pack(buffers.at[1], at.row, at.col, values);
  }

 private:
  LOCKSTEP_INLINE static Pack blend(const Pack& a, const Pack& b, float fraction) {
    return make_pack([&](int i) { return a[i] * (1 - fraction) + b[i] * fraction; });
  }
};

// output gradient -> input gradient. Nothing branches, so the loads overlap.
struct UpsampleGradient {
  static constexpr const char* kName = "UpsampleGradient";
  static constexpr const char* kHeader = "kernels/pool/upsample.cuh";
  UpsampleGeometry shape;

  constexpr int items() const { return shape.input.rows * shape.input.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const UpsampleAxis& height = shape.height;
    const UpsampleAxis& width = shape.width;
    const PackPlace at(shape.input, item);
    const int line = at.row / width.input;
    const int top = line / height.input * height.output();
    const int y = line % height.input, x = at.row % width.input;
    Pack total = splat(0);
    for (int i = -height.margin(); i < height.factor + height.margin(); ++i) {
      for (int j = -width.margin(); j < width.factor + width.margin(); ++j) {
        const int out_y = y * height.factor + i, out_x = x * width.factor + j;
        const float share = height.share(out_y, y) * width.share(out_x, x);
        const int row = (top + height.clamped(out_y)) * width.output() + width.clamped(out_x);
        const Pack dy = shape.output.load_pack(buffers.at[0], row, at.col);
        total = make_pack([&](int lane) { return total[lane] + dy[lane] * share; });
      }
    }
    shape.input.store_pack(buffers.at[1], at.row, at.col, total);
  }
};

}  // namespace lockstep
