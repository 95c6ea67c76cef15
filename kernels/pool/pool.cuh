// Max and average pooling. As in PyTorch, padding counts toward an average and the first of equal maxima wins.
#pragma once

#include "kernels/convolution/window.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

struct PoolGeometry {
  Window window;
  Layout input, output;
  Layout winners;  // shaped like the output: the tap that held each maximum
  int takes_max;
};

// input -> output, winners (max only)
struct Pool {
  static constexpr const char* kName = "Pool";
  static constexpr const char* kHeader = "kernels/pool/pool.cuh";
  PoolGeometry shape;

  constexpr int items() const { return shape.output.rows * shape.output.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.output, item);
    Pack result = splat(shape.takes_max != 0 ? kLowest : 0);
    Pack winners = splat(0);
    shape.window.for_each_source(at.row, [&](int row, int tap) {
      const Pack values = shape.input.load_pack(buffers.at[0], row, at.col);
      if (shape.takes_max == 0) {
        result = result + values;
        return;
      }
      // A NaN wins, and then stays.
      const auto wins = [&](int i) { return !(values[i] <= result[i]) && result[i] == result[i]; };
      winners = make_pack([&](int i) { return wins(i) ? static_cast<float>(tap) : winners[i]; });
      result = make_pack([&](int i) { return wins(i) ? values[i] : result[i]; });
    });
    if (shape.takes_max != 0) {
      shape.winners.store_pack(buffers.at[2], at.row, at.col, winners);
    } else {
      result = make_pack([&](int i) { return result[i] / static_cast<float>(shape.window.taps()); });
    }
    shape.output.store_pack(buffers.at[1], at.row, at.col, result);
  }
};

// output gradient, winners (max only) -> input gradient
struct Unpool {
  static constexpr const char* kName = "Unpool";
  static constexpr const char* kHeader = "kernels/pool/pool.cuh";
  PoolGeometry shape;

  constexpr int items() const { return shape.input.rows * shape.input.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.input, item);
    Pack total = splat(0);
    shape.window.for_each_cover(at.row, [&](int row, int tap) {
      const Pack gradient = shape.output.load_pack(buffers.at[0], row, at.col);
      if (shape.takes_max != 0) {
        const Pack winners = shape.winners.load_pack(buffers.at[1], row, at.col);
        total = total + make_pack([&](int i) { return winners[i] == static_cast<float>(tap) ? gradient[i] : 0; });
      } else {
        total = total + make_pack([&](int i) { return gradient[i] / static_cast<float>(shape.window.taps()); });
      }
    });
    shape.input.store_pack(buffers.at[shape.takes_max != 0 ? 2 : 1], at.row, at.col, total);
  }
};

}  // namespace lockstep
