// Normalization of each example's groups of channels, with the activation after it. Each direction sums over parts of
// an example's rows, joins the parts of a group, and then writes its result.
#pragma once

#include "kernels/math/activation.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// If it is ragged, each kernel takes the lengths before its other buffers.
struct GroupNormShape {
  static constexpr int kRowsPerPart = 512;
  Layout x;
  int examples, groups, ragged;
  Activation activation;  // one that can_apply()

  static constexpr bool can_apply(Activation kind) {
    return kind == Activation::relu || kind == Activation::silu || kind == Activation::gelu;
  }

  constexpr int rows_each() const { return x.rows / examples; }
  constexpr int parts_each() const { return ceil_div(rows_each(), kRowsPerPart); }
  constexpr int group_channels() const { return x.cols / groups; }

  constexpr Layout floats(int rows) const { return {DType::f32, rows, x.cols, x.pitch}; }
  constexpr Layout parts() const { return floats(examples * parts_each()); }
  // Two rows for each example, in which a channel has the figures of its group.
  constexpr Layout pairs() const { return floats(2 * examples); }

  constexpr TeamShape team_of_part() const {
    const int interleave = power_of_two_for(x.packs(), 8);
    return {power_of_two_for(smaller(rows_each(), kRowsPerPart) / 8, 256 / interleave), interleave};
  }
  constexpr TeamShape team_of_group() const { return {power_of_two_for(parts_each() * group_channels() / 2, 256)}; }

  LOCKSTEP_INLINE void* at(const Buffers& buffers, int index) const { return buffers.at[ragged + index]; }
  LOCKSTEP_INLINE int length(const Buffers& buffers, int example) const {
    return ragged != 0 ? smaller(buffers.as<int>(0)[example], rows_each()) : rows_each();
  }
  LOCKSTEP_INLINE bool is_valid(const Buffers& buffers, int row) const {
    return ragged == 0 || row % rows_each() < length(buffers, row / rows_each());
  }

  // Parts count through the whole batch.
  constexpr int first_row(int part) const {
    return part / parts_each() * rows_each() + part % parts_each() * kRowsPerPart;
  }
  LOCKSTEP_INLINE int valid_rows(const Buffers& buffers, int part) const {
    return larger(0, smaller(length(buffers, part / parts_each()) - part % parts_each() * kRowsPerPart, kRowsPerPart));
  }

  // From here on, `group` counts through the whole batch.
  LOCKSTEP_INLINE float share_of_element(const Buffers& buffers, int group) const {
    return 1 / (static_cast<float>(larger(length(buffers, group / groups), 1)) * static_cast<float>(group_channels()));
  }

  // The sum of term(part, channel).
  template <class Team, class Term>
  LOCKSTEP_INLINE float sum_over_group(int group, const Team& team, Term term) const {
    float total = 0;
    for (int i = team.member; i < parts_each() * group_channels(); i += Team::kSize) {
      total += term(group / groups * parts_each() + i / group_channels(),
                    group % groups * group_channels() + i % group_channels());
    }
    return team.sum(total);
  }

  template <class Team, class OfColumn>
  LOCKSTEP_INLINE void store_pair(void* base, int group, const Team& team, OfColumn first, float second) const {
    const int row = 2 * (group / groups), begin = group % groups * group_channels();
    const int end = group % groups == groups - 1 ? x.pitch : begin + group_channels();
    for (int col = begin + team.member; col < end; col += Team::kSize) {
      pairs().store(base, row, col, col < x.cols ? first(col) : 0);
      pairs().store(base, row + 1, col, col < x.cols ? second : 0);
    }
  }

  // lane(activation, i) for each lane. The choice lies outside the loop, so that a CPU can vectorize that.
  template <class Lane>
  LOCKSTEP_INLINE Pack with_activation(Lane lane) const {
    if (activation == Activation::relu) return make_pack([&](int i) { return lane(Activation::relu, i); });
    if (activation == Activation::silu) return make_pack([&](int i) { return lane(Activation::silu, i); });
    if (activation == Activation::gelu) return make_pack([&](int i) { return lane(Activation::gelu, i); });
    return make_pack([&](int i) { return lane(Activation::identity, i); });
  }
};

// A pack of one example's channels, from the buffers x, statistics, weight, bias and, backward, dy.
struct GroupNormPack {
  GroupNormShape shape;
  int col;
  Pack mean, inverse_deviation, weight, bias;

  LOCKSTEP_INLINE GroupNormPack(const GroupNormShape& of, const Buffers& buffers, int example, int column)
      : shape(of),
        col(column),
        mean(of.pairs().load_pack(of.at(buffers, 1), 2 * example, column)),
        inverse_deviation(of.pairs().load_pack(of.at(buffers, 1), 2 * example + 1, column)),
        weight(of.floats(1).load_pack(of.at(buffers, 2), 0, column)),
        bias(of.floats(1).load_pack(of.at(buffers, 3), 0, column)) {}

  LOCKSTEP_INLINE Pack normalized(const Buffers& buffers, int row) const {
    const Pack values = shape.x.load_pack(shape.at(buffers, 0), row, col);
    return make_pack([&](int i) { return (values[i] - mean[i]) * inverse_deviation[i]; });
  }

  LOCKSTEP_INLINE Pack output(const Pack& normal) const {
    return shape.with_activation(
        [&](Activation kind, int i) { return activate(kind, normal[i] * weight[i] + bias[i]); });
  }

  // That of the activation's input.
  LOCKSTEP_INLINE Pack gradient(const Buffers& buffers, int row, const Pack& normal) const {
    const Pack dy = shape.x.load_pack(shape.at(buffers, 4), row, col);
    return shape.with_activation(
        [&](Activation kind, int i) { return dy[i] * slope(kind, normal[i] * weight[i] + bias[i]); });
  }
};

// x -> for each part and channel: the mean, the sum of squared distances from it
struct GroupMoments {
  static constexpr const char* kName = "GroupMoments";
  static constexpr const char* kHeader = "kernels/group_norm/group_norm.cuh";
  GroupNormShape shape;

  constexpr int items() const { return shape.parts().rows * shape.x.packs(); }
  constexpr TeamShape team() const { return shape.team_of_part(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const PackPlace at(shape.parts(), item);
    const int first = shape.first_row(at.row), count = shape.valid_rows(buffers, at.row);
    // Sums around one of the values do not cancel if the mean is large.
    const Pack pivot = count > 0 ? shape.x.load_pack(shape.at(buffers, 0), first, at.col) : splat(0);
    Pack sums = splat(0), squares = splat(0);
    for (int row = team.member; row < count; row += Team::kSize) {
      const Pack values = shape.x.load_pack(shape.at(buffers, 0), first + row, at.col);
      sums = make_pack([&](int i) { return sums[i] + (values[i] - pivot[i]); });
      squares = make_pack([&](int i) { return squares[i] + (values[i] - pivot[i]) * (values[i] - pivot[i]); });
    }
    sums = team.sum(sums);
    squares = team.sum(squares);
    if (team.member != 0) return;
    const float share = 1 / static_cast<float>(larger(count, 1));
    shape.parts().store_pack(shape.at(buffers, 1), at.row, at.col,
                             make_pack([&](int i) { return pivot[i] + sums[i] * share; }));
    shape.parts().store_pack(shape.at(buffers, 2), at.row, at.col,
                             make_pack([&](int i) { return larger(squares[i] - sums[i] * share * sums[i], 0.0F); }));
  }
};

// the parts' means, their squares, a shift (if it shifts) -> statistics: pairs of the mean and the inverse deviation
// The norm is then that of x plus each channel's shift. That comes off the mean, so no other kernel needs it.
struct GroupStatistics {
  static constexpr const char* kName = "GroupStatistics";
  static constexpr const char* kHeader = "kernels/group_norm/group_norm.cuh";
  GroupNormShape shape;
  float eps;
  int shifts;

  constexpr int items() const { return shape.examples * shape.groups; }
  constexpr TeamShape team() const { return shape.team_of_group(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int group, const Team& team, const Buffers& buffers) const {
    const auto rows_of = [&](int part) { return static_cast<float>(shape.valid_rows(buffers, part)); };
    const auto shift_of = [&](int col) { return shifts != 0 ? shape.floats(1).load(shape.at(buffers, 2), 0, col) : 0; };
    const auto mean_of = [&](int part, int col) {
      return shape.parts().load(shape.at(buffers, 0), part, col) + shift_of(col);
    };
    const float share = shape.share_of_element(buffers, group);
    const float mean = share * shape.sum_over_group(
                                   group, team, [&](int part, int col) { return rows_of(part) * mean_of(part, col); });
    const float squares = shape.sum_over_group(group, team, [&](int part, int col) {
      const float distance = mean_of(part, col) - mean;
      return shape.parts().load(shape.at(buffers, 1), part, col) + rows_of(part) * distance * distance;
    });
    shape.store_pair(
        shape.at(buffers, 2 + shifts), group, team, [&](int col) { return mean - shift_of(col); },
        1 / sqrtf(squares * share + eps));
  }
};

// x, statistics, weight, bias -> y, which is 0 in the padding
struct GroupNormalize {
  static constexpr const char* kName = "GroupNormalize";
  static constexpr const char* kHeader = "kernels/group_norm/group_norm.cuh";
  GroupNormShape shape;

  constexpr int items() const { return shape.x.rows * shape.x.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.x, item);
    const GroupNormPack norm(shape, buffers, at.row / shape.rows_each(), at.col);
    shape.x.store_pack(shape.at(buffers, 4), at.row, at.col,
                       shape.is_valid(buffers, at.row) ? norm.output(norm.normalized(buffers, at.row)) : splat(0));
  }
};

// x, statistics, weight, bias, dy -> each part's gradient of the bias, and of the weight
struct GroupNormSums {
  static constexpr const char* kName = "GroupNormSums";
  static constexpr const char* kHeader = "kernels/group_norm/group_norm.cuh";
  GroupNormShape shape;

  constexpr int items() const { return shape.parts().rows * shape.x.packs(); }
  constexpr TeamShape team() const { return shape.team_of_part(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& team, const Buffers& buffers) const {
    const PackPlace at(shape.parts(), item);
    const GroupNormPack norm(shape, buffers, at.row / shape.parts_each(), at.col);
    const int first = shape.first_row(at.row), count = shape.valid_rows(buffers, at.row);
    Pack of_bias = splat(0), of_weight = splat(0);
    for (int row = team.member; row < count; row += Team::kSize) {
      const Pack normal = norm.normalized(buffers, first + row);
      const Pack dy = norm.gradient(buffers, first + row, normal);
      of_bias = of_bias + dy;
      of_weight = make_pack([&](int i) { return of_weight[i] + dy[i] * normal[i]; });
    }
    of_bias = team.sum(of_bias);
    of_weight = team.sum(of_weight);
    if (team.member != 0) return;
    shape.parts().store_pack(shape.at(buffers, 5), at.row, at.col, of_bias);
    shape.parts().store_pack(shape.at(buffers, 6), at.row, at.col, of_weight);
  }
};

// those two, weight -> means: pairs of a group's mean of dy * weight, and of that times the normalized x
struct GroupNormMeans {
  static constexpr const char* kName = "GroupNormMeans";
  static constexpr const char* kHeader = "kernels/group_norm/group_norm.cuh";
  GroupNormShape shape;

  constexpr int items() const { return shape.examples * shape.groups; }
  constexpr TeamShape team() const { return shape.team_of_group(); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int group, const Team& team, const Buffers& buffers) const {
    const auto mean_of = [&](int sums) {
      return shape.share_of_element(buffers, group) * shape.sum_over_group(group, team, [&](int part, int col) {
        return shape.parts().load(shape.at(buffers, sums), part, col) *
               shape.floats(1).load(shape.at(buffers, 2), 0, col);
      });
    };
    const float plain = mean_of(0);
    const float along_x = mean_of(1);
    shape.store_pair(
        shape.at(buffers, 3), group, team, [&](int /*col*/) { return plain; }, along_x);
  }
};

// x, statistics, weight, bias, dy, means -> dx
struct GroupNormGradient {
  static constexpr const char* kName = "GroupNormGradient";
  static constexpr const char* kHeader = "kernels/group_norm/group_norm.cuh";
  GroupNormShape shape;

  constexpr int items() const { return shape.x.rows * shape.x.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(shape.x, item);
    const int example = at.row / shape.rows_each();
    const GroupNormPack norm(shape, buffers, example, at.col);
    const Pack plain = shape.pairs().load_pack(shape.at(buffers, 5), 2 * example, at.col);
    const Pack along_x = shape.pairs().load_pack(shape.at(buffers, 5), 2 * example + 1, at.col);
    const Pack normal = norm.normalized(buffers, at.row);
    const Pack dy = norm.gradient(buffers, at.row, normal);
    const Pack dx = make_pack([&](int i) {
      return (dy[i] * norm.weight[i] - plain[i] - normal[i] * along_x[i]) * norm.inverse_deviation[i];
    });
    shape.x.store_pack(shape.at(buffers, 6), at.row, at.col, shape.is_valid(buffers, at.row) ? dx : splat(0));
  }
};

}  // namespace lockstep
