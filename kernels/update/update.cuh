// The end of a step: the norm of the reduced gradients, one decision for all weights, and the fused update.
#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/optimizer.cuh"
#include "kernels/math/schedule.cuh"
#include "kernels/update/totals.cuh"

namespace lockstep {

// gradients [packs, kPack] -> one sum of squares per part
struct SumSquares {
  static constexpr const char* kName = "SumSquares";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  static constexpr int kMostParts = 512;
  Layout gradients;

  constexpr int items() const { return smaller(ceil_div(gradients.rows, 512), kMostParts); }
  static constexpr TeamShape team() { return {256}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int part, const Team& team, const Buffers& buffers) const {
    const int run = ceil_div(gradients.rows, items());
    const int end = smaller((part + 1) * run, gradients.rows);
    Pack squares = splat(0);
    for (int row = part * run + team.member; row < end; row += Team::kSize) {
      const Pack g = gradients.load_pack(buffers.at[0], row, 0);
      squares = squares + make_pack([&](int i) { return g[i] * g[i]; });
    }
    const float total = team.sum(sum_of(squares));
    if (team.member == 0) buffers.as<float>(1)[part] = total;
  }
};

// Adds up `parts` floats.
template <class Team>
LOCKSTEP_INLINE float sum_parts(const Team& team, const float* squares, int parts) {
  float sum = 0;
  for (int part = team.member; part < parts; part += Team::kSize) sum += squares[part];
  return team.sum(sum);
}

// sums of squares -> StepTotals::squares
struct FoldSquares {
  static constexpr const char* kName = "FoldSquares";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  int parts;
  float factor;

  static constexpr int items() { return 1; }
  static constexpr TeamShape team() { return {256}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& team, const Buffers& buffers) const {
    const float squares = sum_parts(team, buffers.as<float>(0), parts);
    if (team.member == 0) *buffers.as<float>(1) = factor * squares;
  }
};

struct UpdateState {
  int updates = 0;  // steps so far, less the skipped ones
  float plateau_factor = 1;
  // The decision for the current step
  int skip = 0;
  float gradient_scale = 0;
  UpdateScalars scalars{};
};

// What the host reads back, some steps later, from a ring of kStepRecords.
struct StepRecord {
  float loss, lr, gradient_norm;
  int skipped;
  Requests requests;  // of all ranks
};

// StepTotals, sums of squares -> UpdateState, cursor (both in place), ring of StepRecord
struct DecideUpdate {
  static constexpr const char* kName = "DecideUpdate";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  Optimizer optimizer;
  Schedule schedule;
  Normalize normalize;
  int total_steps, parts;
  float clip_norm;  // 0: no clipping
  int has_groups;   // then the scalars have a rate of 1, for each group to multiply by its own

  static constexpr int items() { return 1; }
  static constexpr TeamShape team() { return {256}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& team, const Buffers& buffers) const {
    const StepTotals totals = *buffers.as<StepTotals>(0);
    const float squares = sum_parts(team, buffers.as<float>(1), parts) + totals.squares;
    if (team.member != 0) return;

    UpdateState state = *buffers.as<UpdateState>(2);
    Cursor cursor = *buffers.as<Cursor>(3);
    // Gradients are those of the summed loss: dividing here lets the divisor travel with them.
    const float divisor = totals.batch.divisor(normalize);
    const float norm = sqrtf(squares) / divisor;
    const float cuts = schedule.limited(state.plateau_factor);
    const float multiplier = schedule.multiplier(cursor.step, cursor.sharding.steps_per_epoch(), total_steps);
    const float lr = optimizer.lr * cuts * multiplier;
    state.skip = norm <= -kLowest && !totals.requests.void_the_step() ? 0 : 1;
    state.updates += 1 - state.skip;
    state.gradient_scale = (clip_norm > 0 ? smaller(clip_norm / (norm + 1e-6F), 1.0F) : 1) / divisor;
    state.scalars = optimizer.scalars(has_groups != 0 ? cuts * multiplier : lr, state.updates);
    buffers.as<StepRecord>(4)[cursor.step % kStepRecords] = {totals.batch.loss / divisor, lr, norm, state.skip,
                                                             totals.requests};
    cursor.advance();
    *buffers.as<UpdateState>(2) = state;
    *buffers.as<Cursor>(3) = cursor;
  }
};

// StepTotals, sums of squares, the advanced cursor -> ring of StepRecord
// After a decision that had only a bound on the norm, puts the norm itself into the step's record.
struct RecordNorm {
  static constexpr const char* kName = "RecordNorm";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  Normalize normalize;
  int parts;

  static constexpr int items() { return 1; }
  static constexpr TeamShape team() { return {256}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& team, const Buffers& buffers) const {
    const float squares = sum_parts(team, buffers.as<float>(1), parts);
    if (team.member != 0) return;
    buffers.as<StepRecord>(3)[(buffers.as<Cursor>(2)->step - 1) % kStepRecords].gradient_norm =
        sqrtf(squares) / buffers.as<StepTotals>(0)->batch.divisor(normalize);
  }
};

// A run of weights, of which a kernel's item takes four: 16 bytes per thread, so that a warp's accesses leave no gaps.
struct WeightRun {
  static constexpr int kWidth = 4;
  using Floats = Vector<float, kWidth>;
  int count, copied;  // the last `copied` weights have a bf16 copy

  LOCKSTEP_INLINE void store_copy(void* copies, int item, const Floats& weights) const {
    using Pairs = Vector<unsigned, kWidth / 2>;
    const int copy = item - (count - copied) / kWidth;
    if (copy < 0) return;
    write_as(static_cast<Pairs*>(copies) + copy,
             Pairs{{bf16_pair(weights.at[0], weights.at[1]), bf16_pair(weights.at[2], weights.at[3])}});
  }
};

// UpdateState, gradients, a mark() for each kSpan weights, and GroupRates for each group if there are any
// -> weights, each moment (all in place), and the weights' bf16 copy if there is one
struct UpdateWeights {
  static constexpr const char* kName = "UpdateWeights";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  static constexpr int kSpan = 128;
  Optimizer optimizer;
  WeightRun run;
  int first;  // where the run starts in the span of the first mark
  int has_groups;

  static constexpr unsigned char mark(int group, bool decays) {
    return static_cast<unsigned char>(2 * group + (decays ? 1 : 0));
  }

  constexpr int items() const { return run.count / WeightRun::kWidth; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    using Floats = WeightRun::Floats;
    const int output = 3 + has_groups;
    UpdateState now = *buffers.as<UpdateState>(0);
    const auto gradients = read_as<Floats>(buffers.as<Floats>(1) + item);
    auto weights = read_as<Floats>(buffers.as<Floats>(output) + item);
    const bool is_uniform = optimizer.decay_norms_and_biases != 0 && has_groups == 0;
    const int marked =
        is_uniform ? mark(0, true) : buffers.as<unsigned char>(2)[(first + item * WeightRun::kWidth) / kSpan];
    float decay = optimizer.weight_decay;
    if (has_groups != 0) {
      const GroupRates rates = buffers.as<GroupRates>(3)[marked / 2];
      now.scalars.lr *= rates.lr;
      decay = rates.weight_decay;
    }
    if (marked % 2 == 0) decay = 0;
    Floats moments[Optimizer::kMostMoments] = {};
    LOCKSTEP_UNROLL
    for (int m = 0; m < Optimizer::kMostMoments; ++m) {
      if (m < optimizer.moments()) moments[m] = read_as<Floats>(buffers.as<Floats>(output + 1 + m) + item);
    }
    LOCKSTEP_UNROLL
    for (int i = 0; i < WeightRun::kWidth; ++i) {
      float state[] = {moments[0].at[i], moments[1].at[i], moments[2].at[i]};
      weights.at[i] = optimizer.updated(weights.at[i], gradients.at[i] * now.gradient_scale, state, now.scalars, decay);
      LOCKSTEP_UNROLL
      for (int m = 0; m < Optimizer::kMostMoments; ++m) moments[m].at[i] = state[m];
    }
    if (now.skip != 0) return;
    write_as(buffers.as<Floats>(output) + item, weights);
    LOCKSTEP_UNROLL
    for (int m = 0; m < Optimizer::kMostMoments; ++m) {
      if (m < optimizer.moments()) write_as(buffers.as<Floats>(output + 1 + m) + item, moments[m]);
    }
    run.store_copy(buffers.at[output + 1 + optimizer.moments()], item, weights);
  }
};

// UpdateState, the updated weights -> their moving average (in place), and its bf16 copy if there is one
// As in PyTorch's AveragedModel, the average starts at the weights of the first update.
struct AverageWeights {
  static constexpr const char* kName = "AverageWeights";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  WeightRun run;
  float decay;

  constexpr int items() const { return run.count / WeightRun::kWidth; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    using Floats = WeightRun::Floats;
    const UpdateState now = *buffers.as<UpdateState>(0);
    const auto weights = read_as<Floats>(buffers.as<Floats>(1) + item);
    auto average = read_as<Floats>(buffers.as<Floats>(2) + item);
    if (now.skip != 0) return;
    LOCKSTEP_UNROLL
    for (int i = 0; i < WeightRun::kWidth; ++i)
      average.at[i] = now.updates == 1 ? weights.at[i] : average.at[i] + (1 - decay) * (weights.at[i] - average.at[i]);
    write_as(buffers.as<Floats>(2) + item, average);
    run.store_copy(buffers.at[3], item, average);
  }
};

// UpdateState, the sum over `ranks` of the pending statistics -> settled and pending statistics, in place
struct SettleStatistics {
  static constexpr const char* kName = "SettleStatistics";
  static constexpr const char* kHeader = "kernels/update/update.cuh";
  int count, ranks;

  constexpr int items() const { return count; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const float offered = buffers.as<float>(1)[item] / static_cast<float>(ranks);
    // A variance can overflow and still leave the gradients finite.
    if (buffers.as<UpdateState>(0)->skip == 0 && fabsf(offered) <= -kLowest) buffers.as<float>(2)[item] = offered;
    buffers.as<float>(3)[item] = buffers.as<float>(2)[item];
  }
};

}  // namespace lockstep
