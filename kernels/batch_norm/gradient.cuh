// The backward pass of batch normalization: one pass for two sums of each channel, and one for the gradient.
// Either serves two norms at once if their outputs were added, since those get the same gradient.
#pragma once

#include "kernels/batch_norm/statistics.cuh"
#include "kernels/pool/pool.cuh"

namespace lockstep {

// The gradient of a norm's output, as a sum that is then masked. Its buffers: `plain` tensors, a pooled gradient
// and its winners (if any), a ReLU's mask (if any).
struct IncomingGradient {
  int plain = 1, unpools = 0, masks = 0;
  PoolGeometry pool{};

  struct Loaded {
    Pack terms[2];
    unsigned mask;
  };

  template <class Names>
  void name_operands(Names& names) const {
    if (plain > 0) names.reads("dy");
    if (plain > 1) names.reads("second_dy");
    if (unpools != 0) names.reads("pooled_dy");
    if (unpools != 0 && pool.takes_max != 0) names.reads("winners");
    if (masks != 0) names.reads("mask");
  }

  constexpr int count() const { return plain + unpools * (1 + pool.takes_max) + masks; }

  template <class Team>
  LOCKSTEP_INLINE Loaded load(const Strips& strips, const Team& team, const Buffers& buffers, int row, int col) const {
    void* const* at = buffers.at + 1;
    Loaded in{};
    if (plain > 0) in.terms[0] = strips.load(team, buffers, 1, row, col);
    if (plain > 1) in.terms[1] = strips.load(team, buffers, 2, row, col);
    if (unpools != 0) in.terms[plain] = pool.input_gradient(at[plain], at[plain + pool.takes_max], row, col);
    if (masks != 0) in.mask = static_cast<unsigned char*>(at[count() - 1])[strips.mask_index(row, col)];
    return in;
  }

  LOCKSTEP_INLINE Pack value(const Loaded& in) const {
    const Pack sum = plain + unpools > 1 ? in.terms[0] + in.terms[1] : in.terms[0];
    return make_pack([&](int i) { return masks == 0 || (in.mask & (1U << i)) != 0 ? sum[i] : 0; });
  }
};

// What both passes read. Their buffers start with the presence, the incoming gradient, and each norm's x and scaling.
struct NormGradientPass {
  static constexpr int kMostNorms = 2;
  Strips strips;
  IncomingGradient incoming{};
  int norms = 1;

  struct Loaded {
    IncomingGradient::Loaded incoming;
    Pack x[kMostNorms];
  };

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("presence");
    incoming.name_operands(names);
    if (norms > 0) names.reads("x", "scaling");
    if (norms > 1) names.reads("second_x", "second_scaling");
  }

  constexpr int x_buffer(int norm) const { return 1 + incoming.count() + 2 * norm; }
  constexpr int end() const { return x_buffer(norms); }

  LOCKSTEP_INLINE Pack scaling(const Buffers& buffers, int norm, ScalingRow row, int col) const {
    return strips.floats().load_pack(buffers.at[x_buffer(norm) + 1], row, col);
  }

  template <class Visit>
  LOCKSTEP_INLINE void for_each_norm(Visit visit) const {
    if (norms > 0) visit(0);
    if (norms > 1) visit(1);
  }

  // Calls use(row, incoming gradient, each norm's x).
  template <class Team, class Use>
  LOCKSTEP_INLINE void walk(int item, const Team& team, const Buffers& buffers, Use use) const {
    const int col = strips.col_of(item);
    const auto load = [&](int row) {
      Loaded in{incoming.load(strips, team, buffers, row, col), {}};
      for_each_norm([&](int norm) { in.x[norm] = strips.load(team, buffers, x_buffer(norm), row, col); });
      return in;
    };
    const auto take = [&](int row, const Loaded& in) { use(row, incoming.value(in.incoming), in.x); };
    if (incoming.unpools + incoming.plain + norms > 2 || incoming.unpools != 0) {
      strips.walk<2>(item, team, load, take);
    } else {
      strips.walk<4>(item, team, load, take);
    }
  }
};

// -> for each norm [2 x parts, channels]: sums of dy and of dy * (x - mean); then dy itself, if it is kept
struct BatchNormSums {
  static constexpr const char* kName = "BatchNormSums";
  static constexpr const char* kHeader = "kernels/batch_norm/gradient.cuh";
  NormGradientPass pass;
  int keeps_gradient = 0;

  template <class Names>
  void name_operands(Names& names) const {
    pass.name_operands(names);
    if (pass.norms > 0) names.writes("sums");
    if (pass.norms > 1) names.writes("second_sums");
    if (keeps_gradient != 0) names.writes("kept_dy");
  }

  constexpr int items() const { return pass.strips.items(); }
  constexpr TeamShape team() const { return pass.strips.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const Strips& strips = pass.strips;
    const int col = strips.col_of(item);
    const auto is_present = strips.presence.test(buffers);
    Pack means[NormGradientPass::kMostNorms] = {};
    Pack products[NormGradientPass::kMostNorms] = {};
    Pack sums = splat(0);
    pass.for_each_norm([&](int norm) { means[norm] = pass.scaling(buffers, norm, kMeanRow, col); });
    pass.walk(item, team, buffers, [&](int row, const Pack& dy, const Pack* x) {
      if (keeps_gradient != 0) strips.layout.store_pack(buffers.at[pass.end() + pass.norms], row, col, dy);
      if (!is_present(row)) return;
      sums = sums + dy;
      pass.for_each_norm([&](int norm) {
        products[norm] = make_pack([&](int i) { return products[norm][i] + dy[i] * (x[norm][i] - means[norm][i]); });
      });
    });
    if (pass.norms > 0) sums = team.sum(sums);
    pass.for_each_norm([&](int norm) {
      const Pack product = team.sum(products[norm]);
      if (team.member != 0) return;
      strips.floats().store_pack(buffers.at[pass.end() + norm], 2 * strips.part_of(item), col, sums);
      strips.floats().store_pack(buffers.at[pass.end() + norm], 2 * strips.part_of(item) + 1, col, product);
    });
  }
};

// sums of parts, scaling -> the gradients of the bias and of the weight, and both again as totals [2, channels]
struct BatchNormTotals {
  static constexpr const char* kName = "BatchNormTotals";
  static constexpr const char* kHeader = "kernels/batch_norm/gradient.cuh";
  ChannelParts parts;

  constexpr int items() const { return parts.floats.packs(); }
  constexpr TeamShape team() const { return parts.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const Layout& floats = parts.floats;
    const int col = item * kPack;
    const Pack inverse = floats.load_pack(buffers.at[1], kInverseDeviationRow, col);
    Pack sums[2] = {};
    for (int part = team.member; part < parts.count; part += Team::kSize) {
      LOCKSTEP_UNROLL
      for (int row = 0; row < 2; ++row) sums[row] = sums[row] + floats.load_pack(buffers.at[0], 2 * part + row, col);
    }
    sums[1] = make_pack([&](int i) { return sums[1][i] * inverse[i]; });
    LOCKSTEP_UNROLL
    for (int row = 0; row < 2; ++row) {
      const Pack total = team.sum(sums[row]);
      if (team.member != 0) continue;
      floats.store_pack(buffers.at[2 + row], 0, col, total);
      floats.store_pack(buffers.at[4], row, col, total);
    }
  }
};

// and each norm's totals -> each norm's gradient of x, which is 0 in absent rows
struct BatchNormGradient {
  static constexpr const char* kName = "BatchNormGradient";
  static constexpr const char* kHeader = "kernels/batch_norm/gradient.cuh";
  NormGradientPass pass;

  template <class Names>
  void name_operands(Names& names) const {
    pass.name_operands(names);
    names.reads("totals");
    names.writes("dx");
    if (pass.norms == 1) return;
    names.reads("second_totals");
    names.writes("second_dx");
  }

  constexpr int items() const { return pass.strips.items(); }
  constexpr TeamShape team() const { return pass.strips.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    // dx = scale * dy - slope * (x - mean) - offset
    struct Line {
      Pack scale, mean, slope, offset;
    };
    const Strips& strips = pass.strips;
    const int col = strips.col_of(item);
    const auto is_present = strips.presence.test(buffers);
    Line lines[NormGradientPass::kMostNorms] = {};
    pass.for_each_norm([&](int norm) {
      const Pack scale = pass.scaling(buffers, norm, kScaleRow, col);
      const Pack inverse = pass.scaling(buffers, norm, kInverseDeviationRow, col);
      const float share = pass.scaling(buffers, norm, kInverseCountRow, col)[0];
      const Pack sums = strips.floats().load_pack(buffers.at[pass.end() + norm], 0, col);
      const Pack products = strips.floats().load_pack(buffers.at[pass.end() + norm], 1, col);
      lines[norm] = {scale, pass.scaling(buffers, norm, kMeanRow, col),
                     make_pack([&](int i) { return scale[i] * share * products[i] * inverse[i]; }),
                     make_pack([&](int i) { return scale[i] * share * sums[i]; })};
    });
    pass.walk(item, team, buffers, [&](int row, const Pack& dy, const Pack* x) {
      const bool counts = is_present(row);
      pass.for_each_norm([&](int norm) {
        const Line& line = lines[norm];
        strips.layout.store_pack(buffers.at[pass.end() + pass.norms + norm], row, col, make_pack([&](int i) {
                                   const float fitted = line.slope[i] * (x[norm][i] - line.mean[i]) + line.offset[i];
                                   return counts ? line.scale[i] * dy[i] - fitted : 0;
                                 }));
      });
    });
  }
};

}  // namespace lockstep
