// Applies batch normalization, together with what follows it in a ResNet.
#pragma once

#include "kernels/batch_norm/strips.cuh"
#include "kernels/math/activation.cuh"
#include "kernels/pool/pool.cuh"

namespace lockstep {

struct ChannelScaling {
  Pack mean, scale, shift;

  LOCKSTEP_INLINE static ChannelScaling load(const Layout& floats, void* base, int col) {
    return {floats.load_pack(base, kMeanRow, col), floats.load_pack(base, kScaleRow, col),
            floats.load_pack(base, kShiftRow, col)};
  }

  // Absent rows become 0. Nothing bounds them otherwise.
  LOCKSTEP_INLINE Pack apply(const Pack& x, bool is_present) const {
    return make_pack([&](int i) { return is_present ? (x[i] - mean[i]) * scale[i] + shift[i] : 0; });
  }
};

// presence, x, scaling, addend and its scaling (if any) -> relu?(norm(x) + norm?(addend)), the ReLU's mask (if any)
struct BatchNormalize {
  static constexpr const char* kName = "BatchNormalize";
  static constexpr const char* kHeader = "kernels/batch_norm/normalize.cuh";
  Strips strips;
  int adds = 0, scales_addend = 0, relu = 0, writes_mask = 0;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("presence", "x", "scaling");
    if (adds != 0) names.reads("addend");
    if (scales_addend != 0) names.reads("addend_scaling");
    names.writes("y");
    if (writes_mask != 0) names.writes("mask");
  }

  constexpr int items() const { return strips.items(); }
  constexpr TeamShape team() const { return strips.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    struct Loaded {
      Pack x, addend;
    };
    const Layout& layout = strips.layout;
    const int col = strips.col_of(item);
    const int output = 3 + adds + scales_addend;
    const auto is_present = strips.presence.test(buffers);
    const ChannelScaling first = ChannelScaling::load(strips.floats(), buffers.at[2], col);
    const ChannelScaling second =
        scales_addend != 0 ? ChannelScaling::load(strips.floats(), buffers.at[4], col) : first;
    strips.walk<4>(
        item, team,
        [&](int row) {
          return Loaded{strips.load(team, buffers, 1, row, col),
                        adds != 0 ? strips.load(team, buffers, 3, row, col) : Pack{}};
        },
        [&](int row, const Loaded& in) {
          Pack y = first.apply(in.x, is_present(row));
          if (adds != 0) y = y + (scales_addend != 0 ? second.apply(in.addend, is_present(row)) : in.addend);
          if (relu != 0) y = make_pack([&](int i) { return activate(Activation::relu, y[i]); });
          layout.store_pack(buffers.at[output], row, col, y);
          if (writes_mask == 0) return;
          buffers.as<unsigned char>(output + 1)[strips.mask_index(row, col)] = signs_of(y);
        });
  }
};

// presence, x, scaling -> max_pool(relu(norm(x))), winners. Where the ReLU passes nothing, no tap wins.
struct BatchNormalizePool {
  static constexpr const char* kName = "BatchNormalizePool";
  static constexpr const char* kHeader = "kernels/batch_norm/normalize.cuh";
  static constexpr int kMostTaps = 16;
  Strips strips;  // of the output
  PoolGeometry pool;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("presence", "x", "scaling");
    names.writes("y", "winners");
  }

  constexpr int items() const { return strips.items(); }
  constexpr TeamShape team() const { return strips.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const int col = strips.col_of(item);
    const auto is_present = strips.presence.test(buffers);
    const ChannelScaling scaling = ChannelScaling::load(strips.floats(), buffers.at[2], col);
    strips.walk<1>(
        item, team, [](int row) { return row; },
        [&](int row, int /*same*/) {
          Largest largest{splat(0), splat(kMostTaps)};
          const int taps = pool.window.taps();
          LOCKSTEP_UNROLL
          for (int tap = 0; tap < taps; ++tap) {
            const int source = pool.window.source_row(row, tap);
            const Pack x = pool.input.load_pack(buffers.at[1], larger(source, 0), col);
            largest.offer(scaling.apply(x, source >= 0 && is_present(row)), tap);
          }
          pool.output.store_pack(buffers.at[3], row, col, largest.values);
          pool.winners.store_pack(buffers.at[4], row, col, largest.taps);
        });
  }
};

}  // namespace lockstep
