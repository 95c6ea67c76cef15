// Max and average pooling. As in PyTorch, padding counts toward an average and the first of equal maxima wins.
#pragma once

#include "kernels/math/layout.cuh"
#include "kernels/math/window.cuh"

namespace lockstep {

struct PoolGeometry {
  Window window;
  Layout input, output;
  Layout winners;  // shaped like the output: the tap that held each maximum
  int takes_max;

  // A pixel's share of `gradient` from each window that covers it. Nothing branches, so the loads overlap.
  LOCKSTEP_INLINE Pack input_gradient(void* gradient, void* winning_taps, int row, int col) const {
    const WindowAxis& height = window.height;
    const WindowAxis& width = window.width;
    const int line = row / width.input;
    const int y = line % height.input + height.padding;
    const int x = row % width.input + width.padding;
    Pack total = splat(0);
    for (int i = 0; i < ceil_div(height.kernel, height.stride); ++i) {
      for (int j = 0; j < ceil_div(width.kernel, width.stride); ++j) {
        const int out_y = y / height.stride - i;
        const int out_x = x / width.stride - j;
        const int tap_y = y - out_y * height.stride;
        const int tap_x = x - out_x * width.stride;
        const bool covers = out_y >= 0 && out_y < height.output() && tap_y < height.kernel && out_x >= 0 &&
                            out_x < width.output() && tap_x < width.kernel;
        const int out = covers ? (line / height.input * height.output() + out_y) * width.output() + out_x : 0;
        total = total + share(gradient, winning_taps, out, col, covers ? tap_y * width.kernel + tap_x : -1);
      }
    }
    return total;
  }

 private:
  // What `tap` gets of one window's gradient; nothing if it is -1.
  LOCKSTEP_INLINE Pack share(void* gradient, void* winning_taps, int out, int col, int tap) const {
    const Pack whole = output.load_pack(gradient, out, col);
    if (takes_max == 0)
      return make_pack([&](int i) { return tap < 0 ? 0 : whole[i] / static_cast<float>(window.taps()); });
    if (winners.type == DType::u8 && winners.pitch > 1) {  // a GPU converts bytes to floats slowly
      const auto taps = read_as<Vector<unsigned char, kPack>>(winners.address(winning_taps, out, col));
      return make_pack([&](int i) { return taps.at[i] == tap ? whole[i] : 0; });
    }
    const Pack taps = winners.load_pack(winning_taps, out, col);
    return make_pack([&](int i) { return taps[i] == static_cast<float>(tap) ? whole[i] : 0; });
  }
};

// The maxima of a window so far. A NaN wins, and then stays.
struct Largest {
  Pack values, taps;

  LOCKSTEP_INLINE void offer(const Pack& others, int tap) {
    const auto wins = [&](int i) { return !(others[i] <= values[i]) && values[i] == values[i]; };
    taps = make_pack([&](int i) { return wins(i) ? static_cast<float>(tap) : taps[i]; });
    values = make_pack([&](int i) { return wins(i) ? others[i] : values[i]; });
  }
};

// input -> output, winners (max only)
struct Pool {
  static constexpr const char* kName = "Pool";
  static constexpr const char* kHeader = "kernels/pool/pool.cuh";
  PoolGeometry shape;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("x");
    names.writes("y");
    if (shape.takes_max != 0) names.writes("winners");
  }

  constexpr int items() const { return shape.output.rows * shape.output.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.output, item);
    Largest largest{splat(kLowest), splat(0)};
    Pack sum = splat(0);
    shape.window.for_each_source(at.row, [&](int row, int tap) {
      const Pack values = shape.input.load_pack(buffers.at[0], row, at.col);
      if (shape.takes_max != 0) return largest.offer(values, tap);
      sum = sum + values;
    });
    if (shape.takes_max != 0) shape.winners.store_pack(buffers.at[2], at.row, at.col, largest.taps);
    const auto mean = [&](int i) { return sum[i] / static_cast<float>(shape.window.taps()); };
    shape.output.store_pack(buffers.at[1], at.row, at.col, shape.takes_max != 0 ? largest.values : make_pack(mean));
  }
};

// output gradient, winners (max only) -> input gradient
struct Unpool {
  static constexpr const char* kName = "Unpool";
  static constexpr const char* kHeader = "kernels/pool/pool.cuh";
  PoolGeometry shape;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("pooled_dy");
    if (shape.takes_max != 0) names.reads("winners");
    names.writes("dx");
  }

  constexpr int items() const { return shape.input.rows * shape.input.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.input, item);
    const Pack total = shape.input_gradient(buffers.at[0], buffers.at[1], at.row, at.col);
    shape.input.store_pack(buffers.at[shape.takes_max != 0 ? 2 : 1], at.row, at.col, total);
  }
};

}  // namespace lockstep
