// Softmax over a row's columns, alone and as a loss.
#pragma once

#include "kernels/math/exponential.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// softmax(x) = exp(x - peak) / sum
struct RowNormalizer {
  float peak, sum;

  // The widest rows take larger blocks, so that fewer are under way and their second reading comes from the cache.
  static constexpr TeamShape team(const Layout& logits) {
    return {power_of_two_for(ceil_div(logits.packs(), 2), logits.packs() < 4096 ? 512 : 1024)};
  }

  // e^x, as exactly as the logits' type calls for.
  LOCKSTEP_INLINE static float exp_for([[maybe_unused]] const Layout& logits, float x) {
#ifdef __CUDACC_RTC__
    if (logits.type == DType::bf16) return quick_power_of_two(x * kLog2OfE);
#endif
    return exponential(x);
  }

  // In one reading: a thread rescales its sum whenever it meets a higher peak.
  template <class Team>
  LOCKSTEP_INLINE static RowNormalizer of(const Layout& logits, void* base, int row, const Team& team) {
    float peak = kLowest;
    float sum = 0;
    for (int col = team.member * kPack; col < logits.cols; col += Team::kSize * kPack) {
      const Pack x = logits.masked(logits.load_pack(base, row, col), col, kLowest);
      const float earlier = peak;
      LOCKSTEP_UNROLL
      for (int i = 0; i < kPack; ++i) peak = larger(peak, x[i]);
      if (Team::kSize > 1 || peak > earlier) sum *= exp_for(logits, earlier - peak);
      sum += sum_of(logits.masked(make_pack([&](int i) { return exp_for(logits, x[i] - peak); }), col, 0));
    }
    const float highest = team.max(peak);
    return {highest, team.sum(sum * exp_for(logits, peak - highest))};
  }
};

// logits -> probabilities, or their logarithms
struct Softmax {
  static constexpr const char* kName = "Softmax";
  static constexpr const char* kHeader = "kernels/softmax/softmax.cuh";
  static constexpr bool kIsRowWise = true;
  Layout logits, result;
  int takes_log;

  constexpr int items() const { return logits.rows; }
  constexpr TeamShape team() const { return RowNormalizer::team(logits); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int row, const Team& team, const Buffers& buffers) const {
    const RowNormalizer row_norm = RowNormalizer::of(logits, buffers.at[0], row, team);
    const float log_sum = logf(row_norm.sum);
    for (int col = team.member * kPack; col < logits.cols; col += Team::kSize * kPack) {
      const Pack x = logits.load_pack(buffers.at[0], row, col);
      result.store_pack(buffers.at[1], row, col, make_pack([&](int i) {
                          return takes_log != 0 ? x[i] - row_norm.peak - log_sum
                                                : RowNormalizer::exp_for(logits, x[i] - row_norm.peak) / row_norm.sum;
                        }));
    }
  }
};

// logits, target, weight [rows, 1] -> weighted loss [rows, 1], and its gradient when training, else hit [rows, 1]
// The target is a class [rows, 1] or soft labels shaped like the logits.
struct SoftmaxLoss {
  static constexpr const char* kName = "SoftmaxLoss";
  static constexpr const char* kHeader = "kernels/softmax/softmax.cuh";
  static constexpr bool kIsRowWise = true;
  Layout logits, target, extra;
  int training;

  constexpr int items() const { return logits.rows; }
  constexpr TeamShape team() const { return RowNormalizer::team(logits); }
  // Teams smaller than a block may take the last row twice.
  constexpr bool can_work_in_place() const { return training != 0 && team().block_threads() == team().size; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int row, const Team& team, const Buffers& buffers) const {
    // Read before the team first meets, since its gradient may then take its place.
    const float chosen = has_classes() ? logits.load(buffers.at[0], row, buffers.as<int>(1)[row]) : 0;
    const RowNormalizer row_norm = RowNormalizer::of(logits, buffers.at[0], row, team);
    const float weight = buffers.as<float>(2)[row];
    float mass = 1;       // the labels' sum
    float shortfall = 0;  // the labels' dot product with peak - logit
    if (has_classes()) {
      shortfall = row_norm.peak - chosen;
    } else {
      mass = 0;
      for (int col = team.member * kPack; col < logits.cols; col += Team::kSize * kPack) {
        const Pack x = logits.masked(logits.load_pack(buffers.at[0], row, col), col, 0);
        const Pack label = labels(buffers, row, col);
        mass += sum_of(label);
        shortfall += sum_of(make_pack([&](int i) { return label[i] * (row_norm.peak - x[i]); }));
      }
      mass = team.sum(mass);
      shortfall = team.sum(shortfall);
    }
    if (team.member == 0)
      buffers.as<float>(3)[row] = weight == 0 ? 0 : weight * (shortfall + mass * logf(row_norm.sum));
    if (training == 0) return write_hit(row, row_norm.peak, team, buffers);
    const float share = mass / row_norm.sum;
    // From the end, which is the likeliest to be in the cache still.
    for (int turn = ceil_div(logits.packs() - team.member, Team::kSize) - 1; turn >= 0; --turn) {
      const int col = (team.member + turn * Team::kSize) * kPack;
      const Pack x = logits.load_pack(buffers.at[0], row, col);
      const Pack label = labels(buffers, row, col);
      extra.store_pack(buffers.at[4], row, col, make_pack([&](int i) {
                         const float probability = share * RowNormalizer::exp_for(logits, x[i] - row_norm.peak);
                         return weight == 0 ? 0 : weight * (probability - label[i]);
                       }));
    }
  }

 private:
  constexpr bool has_classes() const { return target.type == DType::i32; }

  LOCKSTEP_INLINE Pack labels(const Buffers& buffers, int row, int col) const {
    if (!has_classes()) return target.masked(target.load_pack(buffers.at[1], row, col), col, 0);
    const int chosen = buffers.as<int>(1)[row];
    return make_pack([&](int i) { return col + i == chosen ? 1.0F : 0.0F; });
  }

  // 1 if the first largest logit has the largest label.
  template <class Team>
  LOCKSTEP_INLINE void write_hit(int row, float peak, const Team& team, const Buffers& buffers) const {
    int first = logits.cols - 1;
    float top_label = 0;
    for (int col = team.member; col < logits.cols; col += Team::kSize) {
      if (logits.load(buffers.at[0], row, col) == peak) first = smaller(first, col);
      if (!has_classes()) top_label = larger(top_label, target.load(buffers.at[1], row, col));
    }
    first = -static_cast<int>(team.max(static_cast<float>(-first)));
    const bool hit = has_classes() ? first == buffers.as<int>(1)[row]
                                   : team.max(top_label) == target.load(buffers.at[1], row, first);
    if (team.member == 0) buffers.as<float>(4)[row] = hit ? 1 : 0;
  }
};

}  // namespace lockstep
