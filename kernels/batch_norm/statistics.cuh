// From a batch to each channel's mean and variance. Parts are kept as moments: the count, the mean and the sum of
// squared distances from it. Unlike a sum of squares, these lose nothing to a mean that is far from 0.
#pragma once

#include "kernels/batch_norm/strips.cuh"

namespace lockstep {

struct ChannelMoments {
  static constexpr int kRows = 3;
  float count;
  Pack mean, spread;

  LOCKSTEP_INLINE static ChannelMoments load(const Layout& floats, void* base, int part, int col) {
    return {floats.load(base, kRows * part, col), floats.load_pack(base, kRows * part + 1, col),
            floats.load_pack(base, kRows * part + 2, col)};
  }

  LOCKSTEP_INLINE void store(const Layout& floats, void* base, int part, int col) const {
    floats.store_pack(base, kRows * part, col, splat(count));
    floats.store_pack(base, kRows * part + 1, col, mean);
    floats.store_pack(base, kRows * part + 2, col, spread);
  }

  LOCKSTEP_INLINE void add(const ChannelMoments& other) {
    const float share = other.count / larger(count + other.count, 1.0F);
    LOCKSTEP_LANES
    for (int i = 0; i < kPack; ++i) {
      const float distance = other.mean[i] - mean[i];
      mean[i] += share * distance;
      spread[i] += other.spread[i] + count * share * distance * distance;
    }
    count += other.count;
  }

  template <class Team>
  LOCKSTEP_INLINE ChannelMoments of_team(const Team& team) const {
    const float all = team.sum(count);
    const float share = count / larger(all, 1.0F);
    const Pack centre = team.sum(make_pack([&](int i) { return share * mean[i]; }));
    return {
        all, centre,
        team.sum(make_pack([&](int i) { return spread[i] + count * (mean[i] - centre[i]) * (mean[i] - centre[i]); }))};
  }
};

// presence, x -> the moments of each part
struct BatchMoments {
  static constexpr const char* kName = "BatchMoments";
  static constexpr const char* kHeader = "kernels/batch_norm/statistics.cuh";
  Strips strips;

  template <class Names>
  void name_operands(Names& names) const {
    names.reads("presence", "x");
    names.writes("moments");
  }

  constexpr int items() const { return strips.items(); }
  constexpr TeamShape team() const { return strips.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const int col = strips.col_of(item);
    const auto is_present = strips.presence.test(buffers);
    float count = 0;
    Pack first = splat(0);  // distances are taken from it, which keeps them small
    Pack sums = splat(0);
    Pack squares = splat(0);
    strips.walk<4>(
        item, team, [&](int row) { return strips.load(team, buffers, 1, row, col); },
        [&](int row, const Pack& x) {
          if (!is_present(row)) return;
          if (count++ == 0) first = x;
          const Pack distance = make_pack([&](int i) { return x[i] - first[i]; });
          sums = sums + distance;
          squares = make_pack([&](int i) { return squares[i] + distance[i] * distance[i]; });
        });
    const float share = 1 / larger(count, 1.0F);
    const ChannelMoments own{count, make_pack([&](int i) { return first[i] + share * sums[i]; }),
                             make_pack([&](int i) { return squares[i] - share * sums[i] * sums[i]; })};
    const ChannelMoments all = own.of_team(team);
    if (team.member == 0) all.store(strips.floats(), buffers.at[2], strips.part_of(item), col);
  }
};

// An item is a pack of channels, whose parts a block merges.
struct ChannelParts {
  Layout floats;
  int count;

  constexpr TeamShape team() const { return {larger(64, power_of_two_for(count / 2, 512))}; }

  template <class Team>
  LOCKSTEP_INLINE ChannelMoments merged(const Team& team, void* base, int col) const {
    ChannelMoments own{0, splat(0), splat(0)};
    for (int part = team.member; part < count; part += Team::kSize)
      own.add(ChannelMoments::load(floats, base, part, col));
    return own.of_team(team);
  }
};

// moments of parts -> this rank's moments, in the place of each rank; gathering then replaces the others'
struct RankMoments {
  static constexpr const char* kName = "RankMoments";
  static constexpr const char* kHeader = "kernels/batch_norm/statistics.cuh";
  ChannelParts parts;
  int ranks;

  constexpr int items() const { return parts.floats.packs(); }
  constexpr TeamShape team() const { return parts.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const ChannelMoments own = parts.merged(team, buffers.at[0], item * kPack);
    for (int rank = team.member; rank < ranks; rank += Team::kSize)
      own.store(parts.floats, buffers.at[1], rank, item * kPack);
  }
};

// weight, bias, moments of parts -> scaling, running mean and variance (both in place)
// weight, bias, running mean and variance -> scaling, if there are no parts
struct BatchScaling {
  static constexpr const char* kName = "BatchScaling";
  static constexpr const char* kHeader = "kernels/batch_norm/statistics.cuh";
  ChannelParts parts;
  float eps, momentum;

  constexpr int items() const { return parts.floats.packs(); }
  constexpr TeamShape team() const { return parts.team(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const Layout& floats = parts.floats;
    const int col = item * kPack;
    const bool training = parts.count > 0;
    const auto load = [&](int buffer) { return floats.load_pack(buffers.at[buffer], 0, col); };
    const Pack weight = load(0);
    const Pack bias = load(1);
    const ChannelMoments running{1, load(training ? 4 : 2), load(training ? 5 : 3)};
    const ChannelMoments all = training ? parts.merged(team, buffers.at[2], col) : running;
    if (team.member != 0) return;

    const float share = 1 / larger(all.count, 1.0F);
    const Pack inverse = make_pack([&](int i) { return 1 / sqrtf(larger(share * all.spread[i], 0.0F) + eps); });
    void* scaling = buffers.at[training ? 3 : 4];
    floats.store_pack(scaling, kMeanRow, col, all.mean);
    floats.store_pack(scaling, kScaleRow, col, make_pack([&](int i) { return weight[i] * inverse[i]; }));
    floats.store_pack(scaling, kShiftRow, col, bias);
    floats.store_pack(scaling, kInverseDeviationRow, col, inverse);
    floats.store_pack(scaling, kInverseCountRow, col, splat(share));
    if (all.count < 2) return;  // one value says nothing about a variance
    const auto blend = [&](int buffer, const Pack& old, const Pack& now, float factor) {
      floats.store_pack(buffers.at[buffer], 0, col,
                        make_pack([&](int i) { return (1 - momentum) * old[i] + momentum * factor * now[i]; }));
    };
    blend(4, running.mean, all.mean, 1);
    blend(5, running.spread, make_pack([&](int i) { return larger(all.spread[i], 0.0F); }), 1 / (all.count - 1));
  }
};

}  // namespace lockstep
