// Attention for any device, type and head size. A thread takes one step of one head and walks over the others, so no
// scores are stored. A GPU's neighbouring threads read the same key at once.
#pragma once

#include "kernels/attention/shape.cuh"
#include "kernels/math/exponential.cuh"
#include "kernels/math/own_packs.cuh"

namespace lockstep {

// One head's columns of a tensor, for the steps of one example.
struct HeadColumns {
  Layout layout;
  void* base;
  int first_row, first_col, size;

  LOCKSTEP_INLINE Pack load(int step, int pack) const {
    const int col = first_col + pack * kPack;
    if (size % kPack == 0) return layout.load_pack(base, first_row + step, col);
    return make_pack([&](int i) { return pack * kPack + i < size ? layout.load(base, first_row + step, col + i) : 0; });
  }

  LOCKSTEP_INLINE void store(int step, int pack, const Pack& values) const {
    const int col = first_col + pack * kPack;
    if (size % kPack == 0) return layout.store_pack(base, first_row + step, col, values);
    LOCKSTEP_LANES
    for (int i = 0; i < kPack; ++i) {
      if (pack * kPack + i < size) layout.store(base, first_row + step, col + i, values[i]);
    }
    if (first_col + size == layout.cols) layout.zero_row_end(base, first_row + step);
  }
};

// One step of those columns, or a sum of steps, in a thread's own memory.
template <class Team>
class HeadVector {
 public:
  LOCKSTEP_INLINE explicit HeadVector(int size) : count_(ceil_div(size, kPack)) {
    each([&](int pack) { packs_[pack] = splat(0); });
  }
  LOCKSTEP_INLINE HeadVector(const HeadColumns& from, int step) : count_(ceil_div(from.size, kPack)) {
    each([&](int pack) { packs_[pack] = from.load(step, pack); });
  }

  LOCKSTEP_INLINE float dot(const HeadColumns& other, int step) const {
    Pack sums = splat(0);
    each([&](int pack) {
      const Pack values = other.load(step, pack);
      sums = make_pack([&](int i) { return sums[i] + packs_[pack][i] * values[i]; });
    });
    return sum_of(sums);
  }

  LOCKSTEP_INLINE void add(float factor, const HeadColumns& other, int step) {
    each([&](int pack) {
      const Pack values = other.load(step, pack);
      packs_[pack] = make_pack([&](int i) { return packs_[pack][i] + factor * values[i]; });
    });
  }

  LOCKSTEP_INLINE void multiply(float factor) {
    each([&](int pack) { packs_[pack] = make_pack([&](int i) { return factor * packs_[pack][i]; }); });
  }

  LOCKSTEP_INLINE void store(const HeadColumns& to, int step) const {
    each([&](int pack) { to.store(step, pack, packs_[pack]); });
  }

 private:
  static constexpr int kRoom = room_for_packs<Team>(kWidestHead);

  // A head that is too wide for registers is not worth unrolling.
  template <class Visit>
  LOCKSTEP_INLINE void each(Visit visit) const {
    if constexpr (kRoom <= 16) {
      LOCKSTEP_LANES
      for (int pack = 0; pack < kRoom; ++pack) visit(pack);
    } else {
      for (int pack = 0; pack < count_; ++pack) visit(pack);
    }
  }

  int count_;
  Pack packs_[kRoom];
};

// Where an item lies. Items are in the order of the log sums.
struct HeadStep {
  enum Part { kQueries, kKeys, kValues };
  AttentionShape shape;
  int example, head, step;

  LOCKSTEP_INLINE HeadStep(const AttentionShape& of, int item)
      : shape(of), example(item / of.steps / of.heads), head(item / of.steps % of.heads), step(item % of.steps) {}

  LOCKSTEP_INLINE HeadColumns projected(void* base, Part part) const {
    return {shape.projected(), base, example * shape.steps, (part * shape.heads + head) * shape.head_size,
            shape.head_size};
  }
  LOCKSTEP_INLINE HeadColumns mixed(void* base) const {
    return {shape.mixed(), base, example * shape.steps, head * shape.head_size, shape.head_size};
  }
  LOCKSTEP_INLINE int keys(const int* seen) const { return shape.causal != 0 ? step + 1 : seen[example]; }
};

// projected, seen, steps -> mixed, log_sums
struct Attend {
  static constexpr const char* kName = "Attend";
  static constexpr const char* kHeader = "kernels/attention/general.cuh";
  AttentionShape shape;

  constexpr int items() const { return shape.queries(); }
  static constexpr TeamShape team() { return {}; }
  constexpr int own_packs() const { return ceil_div(shape.head_size, kPack); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const HeadStep at(shape, item);
    const HeadVector<Team> query(at.projected(buffers.at[0], HeadStep::kQueries), at.step);
    HeadVector<Team> mixed(shape.head_size);
    float peak = kLowest;
    float sum = 0;
    for (int key = 0, end = at.keys(buffers.as<int>(1)); key < end; ++key) {
      const float score = shape.scale() * query.dot(at.projected(buffers.at[0], HeadStep::kKeys), key);
      if (score > peak) {
        const float shrink = exponential(peak - score);
        mixed.multiply(shrink);
        sum *= shrink;
        peak = score;
      }
      const float weight = exponential(score - peak);
      sum += weight;
      mixed.add(weight, at.projected(buffers.at[0], HeadStep::kValues), key);
    }
    mixed.multiply(1 / sum);
    mixed.store(at.mixed(buffers.at[3]), at.step);
    buffers.as<float>(4)[item] = peak + logf(sum);
  }
};

// projected, seen, steps, mixed, log_sums, mixed's gradient -> projected's gradient
// A step finds its gradient as a query, then as a key and a value. No two threads add to the same sum.
struct AttendGradient {
  static constexpr const char* kName = "AttendGradient";
  static constexpr const char* kHeader = "kernels/attention/general.cuh";
  AttentionShape shape;

  constexpr int items() const { return shape.queries(); }
  static constexpr TeamShape team() { return {}; }
  constexpr int own_packs() const { return ceil_div(shape.head_size, kPack); }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const HeadStep at(shape, item);
    const float* log_sums = buffers.as<float>(4) + (item - at.step);
    as_query<Team>(at, log_sums, buffers);
    as_key_and_value<Team>(at, log_sums, buffers);
  }

 private:
  template <class Team>
  LOCKSTEP_INLINE void as_query(const HeadStep& at, const float* log_sums, const Buffers& buffers) const {
    const HeadColumns keys = at.projected(buffers.at[0], HeadStep::kKeys);
    const HeadColumns values = at.projected(buffers.at[0], HeadStep::kValues);
    const HeadVector<Team> query(at.projected(buffers.at[0], HeadStep::kQueries), at.step);
    const HeadVector<Team> dy(at.mixed(buffers.at[5]), at.step);
    const float mean = dy.dot(at.mixed(buffers.at[3]), at.step);
    HeadVector<Team> gradient(shape.head_size);
    for (int key = 0, end = at.keys(buffers.as<int>(1)); key < end; ++key) {
      const float weight = exponential(shape.scale() * query.dot(keys, key) - log_sums[at.step]);
      gradient.add(shape.scale() * weight * (dy.dot(values, key) - mean), keys, key);
    }
    gradient.store(at.projected(buffers.at[6], HeadStep::kQueries), at.step);
  }

  template <class Team>
  LOCKSTEP_INLINE void as_key_and_value(const HeadStep& at, const float* log_sums, const Buffers& buffers) const {
    const HeadColumns queries = at.projected(buffers.at[0], HeadStep::kQueries);
    const HeadColumns dy = at.mixed(buffers.at[5]);
    const HeadVector<Team> key(at.projected(buffers.at[0], HeadStep::kKeys), at.step);
    const HeadVector<Team> value(at.projected(buffers.at[0], HeadStep::kValues), at.step);
    HeadVector<Team> key_gradient(shape.head_size);
    HeadVector<Team> value_gradient(shape.head_size);
    const int first = shape.causal != 0 ? at.step : at.step < buffers.as<int>(1)[at.example] ? 0 : shape.steps;
    for (int query = shape.steps - 1; query >= first; --query) {
      const float weight = exponential(shape.scale() * key.dot(queries, query) - log_sums[query]);
      const float mean = HeadVector<Team>(dy, query).dot(at.mixed(buffers.at[3]), query);
      key_gradient.add(shape.scale() * weight * (value.dot(dy, query) - mean), queries, query);
      value_gradient.add(weight, dy, query);
    }
    key_gradient.store(at.projected(buffers.at[6], HeadStep::kKeys), at.step);
    value_gradient.store(at.projected(buffers.at[6], HeadStep::kValues), at.step);
  }
};

}  // namespace lockstep
