// A warp's bf16 matrix instruction. For GPUs only.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

using Quad = Vector<unsigned, 4>;

constexpr unsigned kTwoOnes = 0x3f803f80;  // in bf16

// sums [16, 8] += a [16, 16] x b [16, 8]. Lane l holds rows l / 4 and l / 4 + 8, each at columns 2 (l % 4) and the
// next.
__forceinline__ void mma(float* sums, const Quad& a, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, "
      "%2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b0), "r"(b1));
}

// bf16_pair() after a ReLU, in one instruction.
__forceinline__ unsigned rectified_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

}  // namespace lockstep
