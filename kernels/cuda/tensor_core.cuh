// A warp's bf16 matrix instruction, and the loads that feed it. For GPUs only.
#pragma once

#include "kernels/cuda/copies.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

using Quad = Vector<unsigned, 4>;

constexpr unsigned kTwoOnes = 0x3f803f80;  // in bf16

extern __shared__ __align__(128) char block_memory[];

__forceinline__ unsigned shared_address(int offset) {
  return static_cast<unsigned>(__cvta_generic_to_shared(block_memory)) + offset;
}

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

// Starts to copy 16 bytes, or zeros in their place, into the block's memory.
__forceinline__ void copy_soon(int offset, const void* source, bool exists = true) {
  start_copy(shared_address(offset), source, exists);
}

// Until all but the last `Later` groups have arrived, for the whole block.
template <int Later>
__forceinline__ void await_copies() {
  await_own_copies<Later>();
  __syncthreads();
}

// A bf16 factor of a product in the block's memory: `extent` rows or columns of the result by `depth` terms, both
// multiples of 8.
struct Factor {
  int offset, pitch;
  int extent, depth;
  bool has_terms_in_rows;

  // 16 x 16 from `first` and `term`, as mma() takes its `a` or two `b`. Terms past the end are 0; the rest past the
  // end repeats.
  template <bool IsLeft>
  __forceinline__ Quad fragment(int first, int term) const {
    const unsigned lane = threadIdx.x % 32;
    const bool has_second_half = term + 8 < depth;
    int outer = first + (IsLeft ? lane / 8 % 2 : lane / 16) * 8;
    if (extent % 16 != 0) outer = smaller(outer, extent - 8);
    const int inner = term + (has_second_half ? (IsLeft ? lane / 16 : lane / 8 % 2) * 8 : 0);
    const int element = has_terms_in_rows ? (inner + lane % 8) * pitch + outer : (outer + lane % 8) * pitch + inner;
    const unsigned address = shared_address(offset + 2 * element);
    Quad q;
    if (has_terms_in_rows) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(q.at[0]), "=r"(q.at[1]), "=r"(q.at[2]), "=r"(q.at[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(q.at[0]), "=r"(q.at[1]), "=r"(q.at[2]), "=r"(q.at[3])
                   : "r"(address)
                   : "memory");
    }
    if (!has_second_half) q.at[IsLeft ? 2 : 1] = q.at[3] = 0;
    return q;
  }
};

// A block's product of up to Rows x Cols, in squares of 16 that are dealt to WarpsDown x WarpsAcross warps.
template <int Rows, int Cols, int WarpsDown, int WarpsAcross>
class BlockProduct {
 public:
  static constexpr int kDown = ceil_div(Rows, 16 * WarpsDown), kAcross = ceil_div(Cols, 16 * WarpsAcross);

  // Of this thread's pair `half` in the warp's square (i, j).
  __forceinline__ static int row(int i, int half) { return top(i) + half * 8 + threadIdx.x % 32 / 4; }
  __forceinline__ static int col(int j, int half) { return left(j) + half * 8 + threadIdx.x % 4 * 2; }

  // With `SumsRows`, the leftmost warps also add up each row of `a`.
  template <int Depth, bool SumsRows = false>
  __forceinline__ void add(const Factor& a, const Factor& b) {
    if (top(0) >= Rows || left(0) >= Cols) return;
#pragma unroll
    for (int term = 0; term < Depth; term += 16) {
      Quad rows[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) rows[i] = a.fragment<true>(top(i) < Rows ? top(i) : 0, term);
      if (SumsRows && left(0) == 0) {
#pragma unroll
        for (int i = 0; i < kDown; ++i) mma(row_sums_[i], rows[i], kTwoOnes, kTwoOnes);
      }
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const Quad cols = b.fragment<false>(left(j) < Cols ? left(j) : 0, term);
#pragma unroll
        for (int i = 0; i < 2 * kDown; ++i)
          mma(sums_[i / 2][j][i % 2], rows[i / 2], cols.at[i % 2 * 2], cols.at[i % 2 * 2 + 1]);
      }
    }
  }

  // Calls take(row, col, i, j, two sums) for each pair of neighbouring columns that this thread holds; i and j count
  // its rows and pairs.
  template <class Take>
  __forceinline__ void for_each_pair(Take take) const {
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        if (top(i / 2) + i % 2 * 8 < Rows && left(j / 2) + j % 2 * 8 < Cols)
          take(row(i / 2, i % 2), col(j / 2, j % 2), i, j, sums_[i / 2][j / 2][j % 2] + i % 2 * 2);
      }
    }
  }

  // Calls take(row, sum) once for each row.
  template <class Take>
  __forceinline__ void for_each_row_sum(Take take) const {
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
      if (col(0, 0) == 0 && top(i / 2) + i % 2 * 8 < Rows) take(row(i / 2, i % 2), row_sums_[i / 2][i % 2 * 2]);
    }
  }

 private:
  __forceinline__ static int top(int i) { return 16 * (i * WarpsDown + threadIdx.x / 32 / WarpsAcross % WarpsDown); }
  __forceinline__ static int left(int j) { return 16 * (j * WarpsAcross + threadIdx.x / 32 % WarpsAcross); }

  float sums_[kDown][kAcross][2][4] = {};
  float row_sums_[kDown][4] = {};
};

}  // namespace lockstep
