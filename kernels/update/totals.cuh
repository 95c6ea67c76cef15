// The sums over a batch from which its loss and accuracy follow.
#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// For mean_weight the loader has divided the weights, so the divisor is the count.
enum class Normalize : int { count, weight, mean_weight };

template <class Number>
struct Totals {
  Number loss, terms, weight, hits;

  // Summed weights that are not positive would reverse or blow up the gradient, so the count stands in for them.
  constexpr Number divisor(Normalize normalize) const {
    return normalize == Normalize::weight && weight > 0 ? weight : larger<Number>(terms, 1);
  }
};

// What a rank's host asks of all ranks: 1 for yes. Summed with the gradients, so all read it at the same step.
struct Requests {
  float stop = 0, checkpoint = 0;
  float short_lead = 0;  // steps are slow, so the hosts should not run far ahead

  // An infinite `stop` says that a rank could not read its batch, so that the step must change nothing.
  constexpr bool void_the_step() const { return stop > -kLowest; }
};

// The length of the rings in host memory that take Requests to the device and bring StepRecords back.
constexpr int kStepRecords = 64;

struct StepTotals {
  Totals<float> batch;
  Requests requests;
  float squares = 0;  // of gradients that a rank has not seen summed, or a bound on them
};

// loss, counted, weight, hits (if any), each [rows, 1] -> added to Totals<double>, if it accumulates
// the same, cursor, ring of Requests -> StepTotals, if not
struct SumTotals {
  static constexpr const char* kName = "SumTotals";
  static constexpr const char* kHeader = "kernels/update/totals.cuh";
  int rows, terms_per_row;
  int has_hits, accumulates;

  static constexpr int items() { return 1; }
  constexpr TeamShape team() const { return {larger(64, power_of_two_for(rows / 4, 1024))}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& team, const Buffers& buffers) const {
    const int after_rows = 3 + has_hits;
    Requests requests;  // read first, so that the loop hides the trip to host memory
    if (accumulates == 0 && team.member == 0)
      requests = buffers.as<Requests>(after_rows + 1)[buffers.as<Cursor>(after_rows)->step % kStepRecords];
    Pack sums = splat(0);
    for (int row = team.member; row < rows; row += Team::kSize) {
      LOCKSTEP_UNROLL
      for (int i = 0; i < 3; ++i) sums[i] += buffers.as<float>(i)[row];
      if (has_hits != 0) sums[3] += buffers.as<float>(2)[row] * buffers.as<float>(3)[row];
    }
    sums = team.sum(sums);
    if (team.member != 0) return;
    const auto terms = static_cast<float>(terms_per_row);
    const Totals<float> batch{sums[0], sums[1] * terms, sums[2] * terms, sums[3]};
    if (accumulates == 0) {
      *buffers.as<StepTotals>(after_rows + 2) = {batch, requests};
      return;
    }
    Totals<double>& all = *buffers.as<Totals<double>>(after_rows);
    all = {all.loss + batch.loss, all.terms + batch.terms, all.weight + batch.weight, all.hits + batch.hits};
  }
};

// counted, weight, each [rows, 1], cursor -> Totals<float>, summed over the micro-batches of a step
struct CountTerms {
  static constexpr const char* kName = "CountTerms";
  static constexpr const char* kHeader = "kernels/update/totals.cuh";
  int rows;

  static constexpr int items() { return 1; }
  constexpr TeamShape team() const { return {larger(64, power_of_two_for(rows / 4, 1024))}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& team, const Buffers& buffers) const {
    Pack sums = splat(0);
    for (int row = team.member; row < rows; row += Team::kSize) {
      sums[0] += buffers.as<float>(0)[row];
      sums[1] += buffers.as<float>(1)[row];
    }
    sums = team.sum(sums);
    if (team.member != 0) return;
    Totals<float>& all = *buffers.as<Totals<float>>(3);
    const bool adds = buffers.as<Cursor>(2)->micro_batch > 0;
    all = {0, sums[0] + (adds ? all.terms : 0), sums[1] + (adds ? all.weight : 0), 0};
  }
};

// CountTerms' Totals<float> of all ranks, for each head -> what one head's terms are multiplied by, [1, 1]
struct HeadFactor {
  static constexpr const char* kName = "HeadFactor";
  static constexpr const char* kHeader = "kernels/update/totals.cuh";
  int head, terms_per_row;
  Normalize normalize;
  float scale;

  static constexpr int items() { return 1; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& /*team*/, const Buffers& buffers) const {
    const Totals<float> rows = buffers.as<Totals<float>>(0)[head];
    const auto terms = static_cast<float>(terms_per_row);
    *buffers.as<float>(1) = scale / Totals<float>{0, rows.terms * terms, rows.weight * terms, 0}.divisor(normalize);
  }
};

}  // namespace lockstep
