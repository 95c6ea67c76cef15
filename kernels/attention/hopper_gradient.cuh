// The GPU's side of hopper.cuh. With weights = softmax(scores) and mean = dot(mixed, its gradient), the scores'
// gradient is weights * (the weights' gradient - mean).
#pragma once

#include "kernels/attention/hopper.cuh"
#include "kernels/attention/tiles.cuh"
#include "kernels/math/exponential.cuh"

namespace lockstep {

// One block's head, and the tiles in its shared memory.
template <class Fixed>
class HeadBlock {
 protected:
  using Body = HopperAttendGradient;
  static constexpr Body kBody = Fixed::kBody;
  static constexpr int kSteps = kBody.shape.steps, kHeads = kBody.shape.heads, kWidth = kBody.shape.width();
  static constexpr int kTile = Body::kTile, kTiles = kBody.tiles(), kStages = Body::kStages;
  static constexpr bool kCausal = kBody.shape.causal != 0;
  static constexpr float kScale = 0.125F;  // 1 / sqrt(64)
  enum Part { kQueries, kKeys, kValues };

  // Heads start in groups that fit the cache. Within a group the longest blocks go first, so that none is left late.
  __forceinline__ explicit HeadBlock(const Buffers& buffers) : buffers_(buffers) {
    constexpr int kGroup = 32, kBlocks = kGroup * kBody.blocks_per_head(), kAll = kBody.shape.batch * kHeads;
    const int first = blockIdx.x / kBlocks * kGroup;
    const int members = smaller(kAll - first, int{kGroup});
    head_ = first + blockIdx.x % kBlocks % members;
    turn_ = blockIdx.x % kBlocks / members;
  }

  template <int Parts>
  __forceinline__ Strip<kSteps, Parts * kWidth> strip(int buffer, int part) const {
    return {buffers_.as<unsigned short>(buffer) + 1LL * (head_ / kHeads) * kSteps * Parts * kWidth + part * kWidth +
            head_ % kHeads * kTile};
  }
  __forceinline__ auto projected(Part part) const { return strip<3>(0, part); }
  __forceinline__ auto mixed() const { return strip<1>(3, 0); }
  __forceinline__ auto mixed_gradient() const { return strip<1>(5, 0); }
  __forceinline__ auto gradient(Part part) const { return strip<3>(6, part); }
  __forceinline__ int seen() const { return kCausal ? kSteps : buffers_.as<int>(1)[head_ / kHeads]; }
  __forceinline__ float* notes(int tile) const {
    return buffers_.as<float>(Body::kNotesBuffer) + (1LL * head_ * kTiles + tile) * 2 * kTile;
  }

  __forceinline__ static SharedTile staged(int stage, int which) { return own(2 * (stage - kStages) + which); }
  __forceinline__ static SharedTile own(int which) {
    return {block_memory + (2 * kStages + which) * SharedTile::kBytes};
  }

  // Calls load(tile, stage) for each tile ahead of work(tile, stage), and begin() once earlier copies have arrived.
  template <class Load, class Begin, class Work>
  __forceinline__ static void stream(int first, int end, Load load, Begin begin, Work work) {
    close_copy_group();
    const auto load_if_any = [&](int tile, int stage) {
      if (tile < end) load(tile, stage);
      close_copy_group();
    };
#pragma unroll
    for (int stage = 0; stage < kStages - 1; ++stage) load_if_any(first + stage, stage);
    await_copies<kStages - 1, true>();
    begin();
#pragma unroll 1
    for (int tile = first, stage = 0; tile < end; ++tile, stage = stage == kStages - 1 ? 0 : stage + 1) {
      await_copies<kStages - 2, true>();
      load_if_any(tile + kStages - 1, stage == 0 ? kStages - 1 : stage - 1);
      work(tile, stage);
    }
  }

  __forceinline__ static float weight_of(float score, float log_sum) {
    return quick_power_of_two(score * (kScale * kLog2OfE) - log_sum);
  }

  __forceinline__ static Factor scaled(Sums sums) {
#pragma unroll
    for (float& sum : sums.at) sum *= kScale;
    return rounded(sums);
  }

  const Buffers& buffers_;
  int head_, turn_;  // among all examples' heads; among the head's blocks
};

template <class Fixed>
class QueryBlock : HeadBlock<Fixed> {
  using Base = HeadBlock<Fixed>;
  using Base::kCausal, Base::kSteps, Base::kTile, Base::kTiles, Base::own, Base::staged;
  static constexpr int kOwn = Base::kBody.own_tiles();

 public:
  __forceinline__ explicit QueryBlock(const Buffers& buffers) : Base(buffers) {}

  __forceinline__ void run() {
    constexpr int kBlocks = Base::kBody.blocks_per_head();
    const int first = (kBlocks - 1 - this->turn_) * kOwn;
    const int seen = this->seen();
    Queries queries[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) start_loading(queries[i], i, first + i);
    const auto load = [&](int tile, int stage) {
      staged(stage, 0).start_loading(this->projected(Base::kKeys), tile * kTile);
      staged(stage, 1).start_loading(this->projected(Base::kValues), tile * kTile);
    };
    const auto begin = [&] {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) take_up(queries[i], i, first + i);
    };
    const int end = kCausal ? smaller(first + kOwn, int{kTiles}) : ceil_div(seen, int{kTile});
    Base::stream(0, end, load, begin, [&](int tile, int stage) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        if (tile < (kCausal ? first + i : seen / kTile)) {
          add<false>(queries[i], stage, 0);
        } else if (!kCausal || tile == first + i) {
          add<true>(queries[i], stage, seen - tile * kTile);
        }
      }
    });
#pragma unroll
    for (int i = 0; i < kOwn; ++i)
      own(3 * i).store(Base::scaled(queries[i].gradient), this->gradient(Base::kQueries), (first + i) * kTile);
  }

 private:
  struct Queries {
    Factor values, dy;
    Sums gradient;
    float log_sum[2], mean[2];  // of the thread's two rows
  };

  __forceinline__ void start_loading(Queries& queries, int index, int tile) const {
    own(3 * index).start_loading(this->projected(Base::kQueries), tile * kTile);
    own(3 * index + 1).start_loading(this->mixed_gradient(), tile * kTile);
    own(3 * index + 2).start_loading(this->mixed(), tile * kTile);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int step = tile * kTile + row_of_pair(row);
      queries.log_sum[row] = step < kSteps ? this->buffers_.template as<float>(4)[this->head_ * kSteps + step] : 0;
    }
  }

  __forceinline__ void take_up(Queries& queries, int index, int tile) const {
    queries.values = own(3 * index).read();
    queries.dy = own(3 * index + 1).read();
    queries.gradient = {};
    const Factor mixed = own(3 * index + 2).read();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float mean = 0;
#pragma unroll
      for (int pair = row; pair < kPairs; pair += 2) {
        mean += low_bf16(mixed.at[pair]) * low_bf16(queries.dy.at[pair]);
        mean += low_bf16(mixed.at[pair] >> 16) * low_bf16(queries.dy.at[pair] >> 16);
      }
      mean += __shfl_xor_sync(~0U, mean, 1);
      queries.mean[row] = mean + __shfl_xor_sync(~0U, mean, 2);
      queries.log_sum[row] *= kLog2OfE;
      if (tile >= kTiles || threadIdx.x % 4 != 0) continue;
      this->notes(tile)[row_of_pair(row)] = queries.log_sum[row];
      this->notes(tile)[kTile + row_of_pair(row)] = queries.mean[row];
    }
  }

  // A masked tile lies on the diagonal, or else has only `keys` keys.
  template <bool Masked>
  __forceinline__ static void add(Queries& queries, int stage, int keys) {
    Sums weights, weight_gradients;
    start_product<false>(weights, queries.values, staged(stage, 0));
    start_product<false>(weight_gradients, queries.dy, staged(stage, 1));
    wait_for_product<1>(weights);
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      const bool is_hidden = Masked && col_of_pair(i / 2) + i % 2 >= (kCausal ? row_of_pair(i / 2) + 1 : keys);
      weights.at[i] = is_hidden ? 0 : Base::weight_of(weights.at[i], queries.log_sum[i / 2 % 2]);
    }
    weights.pin_all();
    wait_for_product<0>(weight_gradients);
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) weights.at[i] *= weight_gradients.at[i] - queries.mean[i / 2 % 2];
    Factor score_gradients = rounded(weights);
    start_product<true>(queries.gradient, score_gradients, staged(stage, 0));
    wait_for_product<0>(queries.gradient);
  }
};

// Its tiles of scores are transposed: a row for each key.
template <class Fixed>
class KeyBlock : HeadBlock<Fixed> {
  using Base = HeadBlock<Fixed>;
  using Base::kCausal, Base::kTile, Base::kTiles, Base::own, Base::staged;
  static constexpr int kNoteBytes = HopperAttendGradient::kNoteBytes;

 public:
  __forceinline__ explicit KeyBlock(const Buffers& buffers) : Base(buffers) {}

  __forceinline__ void run() {
    const int first_key = this->turn_ * kTile;
    const int keys = this->seen() - first_key;
    own(0).start_loading(this->projected(Base::kKeys), first_key);
    own(1).start_loading(this->projected(Base::kValues), first_key);
    const auto load = [&](int tile, int stage) {
      staged(stage, 0).start_loading(this->projected(Base::kQueries), tile * kTile);
      staged(stage, 1).start_loading(this->mixed_gradient(), tile * kTile);
      if (threadIdx.x < kNoteBytes / 16)
        copy_pack(this->notes(tile) + 4 * threadIdx.x, notes_in(stage) + 16 * threadIdx.x);
    };
    const auto begin = [&] {
      keys_ = own(0).read();
      values_ = own(1).read();
    };
    Base::stream(kCausal ? this->turn_ : 0, keys > 0 ? kTiles : 0, load, begin,
                 [&](int tile, int stage) { kCausal&& tile == this->turn_ ? add<true>(stage) : add<false>(stage); });
    // A key that is not seen spoils only its own row.
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      if (!kCausal && row_of_pair(i / 2) >= keys) key_gradient_.at[i] = value_gradient_.at[i] = 0;
    }
    own(0).store(Base::scaled(key_gradient_), this->gradient(Base::kKeys), first_key);
    own(1).store(rounded(value_gradient_), this->gradient(Base::kValues), first_key);
  }

 private:
  __forceinline__ static char* notes_in(int stage) { return own(2).start + stage * kNoteBytes; }

  // For element i of a tile: its query's log sum (0) or mean (1).
  __forceinline__ static float note(int stage, int which, int i) {
    return read_as<Vector<float, 2>>(notes_in(stage) + (which * kTile + col_of_pair(i / 2)) * sizeof(float)).at[i % 2];
  }

  template <bool OnDiagonal>
  __forceinline__ void add(int stage) {
    Sums weights, weight_gradients;
    start_product<false>(weights, keys_, staged(stage, 0));
    start_product<false>(weight_gradients, values_, staged(stage, 1));
    wait_for_product<1>(weights);
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      const bool is_hidden = OnDiagonal && col_of_pair(i / 2) + i % 2 < row_of_pair(i / 2);
      weights.at[i] = is_hidden ? 0 : Base::weight_of(weights.at[i], note(stage, 0, i));
    }
    Factor rounded_weights = rounded(weights);
    start_product<true>(value_gradient_, rounded_weights, staged(stage, 1));
    wait_for_product<1>(weight_gradients);
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) weights.at[i] *= weight_gradients.at[i] - note(stage, 1, i);
    Factor score_gradients = rounded(weights);
    start_product<true>(key_gradient_, score_gradients, staged(stage, 0));
    wait_for_product<0>(key_gradient_);
    value_gradient_.pin_all();
  }

  Factor keys_, values_;
  Sums key_gradient_{}, value_gradient_{};
};

template <class Fixed>
__forceinline__ void HopperAttendGradient::run(const Buffers& buffers) {
  if constexpr (Fixed::kBody.for_keys != 0) {
    KeyBlock<Fixed>(buffers).run();
  } else {
    QueryBlock<Fixed>(buffers).run();
  }
}

}  // namespace lockstep
