// The GPU threads that share one item of a portable kernel. Reductions have a fixed order, so results repeat.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

template <class Fixed>
struct GpuTeam : Fixed {
  static constexpr int kSize = Fixed::kBody.team().size;
  static constexpr int kInterleave = Fixed::kBody.team().interleave;
  static constexpr int kGroup = kSize * kInterleave;  // the whole block, if more than a warp
  static constexpr int kBlock = Fixed::kBody.team().block_threads();

  int member = threadIdx.x % kGroup / kInterleave;

  __forceinline__ static int item() {
    return (blockIdx.x * (kBlock / kGroup) + threadIdx.x / kGroup) * kInterleave + threadIdx.x % kInterleave;
  }

  __forceinline__ float sum(float value) const {
    reduce<1>(&value, [](float a, float b) { return a + b; });
    return value;
  }

  __forceinline__ Pack sum(Pack values) const {
    reduce<kPack>(values.lane, [](float a, float b) { return a + b; });
    return values;
  }

  __forceinline__ float max(float value) const {
    reduce<1>(&value, [](float a, float b) { return fmaxf(a, b); });
    return value;
  }

  // For a team that is a whole block.
  __forceinline__ static void meet() { __syncthreads(); }
  // For a team that is one warp: a bit for each member.
  __forceinline__ static unsigned vote(bool yes) { return __ballot_sync(~0U, yes); }
  __forceinline__ static int first_voter(unsigned votes) { return __ffs(votes) - 1; }
  __forceinline__ static void lower_to(int& place, int value) { atomicMin(&place, value); }
  __forceinline__ static void raise_to(int& place, int value) { atomicMax(&place, value); }

 private:
  template <int Count, class Combine>
  __forceinline__ static void within_warp(float* values, int span, Combine combine) {
#pragma unroll
    for (int distance = kInterleave; distance < span; distance *= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = combine(values[i], __shfl_xor_sync(~0U, values[i], distance));
    }
  }

  template <int Count, class Combine>
  __forceinline__ static void reduce(float* values, Combine combine) {
    within_warp<Count>(values, smaller(kGroup, 32), combine);
    if constexpr (kGroup > 32) {
      constexpr int kPartials = kGroup / 32 * kInterleave;
      __shared__ float partials[Count][kPartials];
      const int lane = threadIdx.x % 32;
      __syncthreads();
      if (lane < kInterleave) {
#pragma unroll
        for (int i = 0; i < Count; ++i) partials[i][threadIdx.x / 32 * kInterleave + lane] = values[i];
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        values[i] = partials[i][lane % kPartials];
#pragma unroll
        for (int more = 32; more < kPartials; more += 32) values[i] = combine(values[i], partials[i][more + lane]);
      }
      within_warp<Count>(values, smaller(kPartials, 32), combine);
    }
  }
};

}  // namespace lockstep
