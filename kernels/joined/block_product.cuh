// A block's product of two bf16 matrices in its memory. For GPUs only.
#pragma once

#include "kernels/cuda/copies.cuh"
#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/tensor_core.cuh"
#include "kernels/joined/bodies.cuh"

namespace lockstep {

// `Extent` rows or columns of the result by `Depth` terms, both multiples of 8.
template <int Extent, int Depth, bool HasTermsInRows, int Pitch>
struct Factor {
  static constexpr int kDepth = Depth, kTransposed = HasTermsInRows ? 1 : 0;
  static constexpr bool kIsInPanels = Pitch == kPanels;
  int offset;

  // 16 x 16 from `first` and `term`, as mma() takes its `a` or two `b`. Terms past the end are 0; the rest past the
  // end repeats.
  template <bool IsLeft>
  __forceinline__ Quad fragment(int first, int term) const {
    const unsigned lane = threadIdx.x % 32;
    const bool has_second_half = term + 8 < Depth;
    unsigned outer = first / 8 + (IsLeft ? lane / 8 % 2 : lane / 16);
    if constexpr (Extent % 16 != 0) outer = smaller(outer, Extent / 8 - 1U);
    const unsigned inner = term / 8 + (has_second_half ? (IsLeft ? lane / 16 : lane / 8 % 2) : 0);
    const unsigned address = shared_address(offset + place(outer, inner, lane % 8));
    Quad q;
    if constexpr (HasTermsInRows) {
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

  // The same for a warpgroup. The rest past the end is whatever lies there.
  __forceinline__ unsigned long long describe(unsigned first, unsigned term) const {
    return hopper::describe(shared_address(offset + place(first / 8, 0, 0)), place(0, term / 8, 0));
  }

 private:
  // Of one line in a square of 8 x 8.
  __forceinline__ static unsigned place(unsigned outer, unsigned inner, unsigned line) {
    const unsigned row = 8 * (HasTermsInRows ? inner : outer) + line, pack = HasTermsInRows ? outer : inner;
    return place_on_chip(HasTermsInRows ? Depth : Extent, Pitch, row, pack);
  }
};

// Zeroes all but the first `terms` of a fragment.
template <bool IsLeft>
__forceinline__ Quad cut_off(Quad fragment, int terms) {
  if (terms >= 16) return fragment;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int left = terms - (IsLeft ? i / 2 : i % 2) * 8 - static_cast<int>(threadIdx.x % 4 * 2);
    fragment.at[i] &= left > 1 ? ~0U : left > 0 ? 0xffffU : 0;
  }
  return fragment;
}

// A factor whose terms from `terms` on count as 0, whatever they hold.
template <class Whole>
struct Shortened {
  static constexpr int kDepth = Whole::kDepth;
  static constexpr bool kIsInPanels = false;
  Whole whole;
  int terms;

  template <bool IsLeft>
  __forceinline__ Quad fragment(int first, int term) const {
    return cut_off<IsLeft>(whole.template fragment<IsLeft>(first, term), terms - term);
  }
};

// Up to Rows x Cols, in squares of 16 that are dealt to WarpsDown x WarpsAcross warps. With `SumsRows`, the leftmost
// warps also add up each row of the left factor.
template <int Rows, int Cols, int WarpsDown, int WarpsAcross, bool SumsRows = false>
class BlockProduct {
 public:
  static constexpr int kDown = ceil_div(Rows, 16 * WarpsDown), kAcross = ceil_div(Cols, 16 * WarpsAcross);

  // Of this thread's pair `half` in the warp's square (i, j).
  __forceinline__ static int row(int i, int half) { return top(i) + half * 8 + threadIdx.x % 32 / 4; }
  __forceinline__ static int col(int j, int half) { return left(j) + half * 8 + threadIdx.x % 4 * 2; }

  template <class Left, class Right>
  __forceinline__ void add(Left a, Right b) {
    if (left(0) >= Cols) return;
    if constexpr (kHasWarpgroups && WarpsDown % 4 == 0 && Right::kIsInPanels) {
      add_by_warpgroups(a, b);
    } else if (top(0) < Rows) {
      add_by_warps(a, b);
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
  // Neighbouring warps have the same columns.
  __forceinline__ static int top(int i) { return 16 * (i * WarpsDown + threadIdx.x / 32 % WarpsDown); }
  __forceinline__ static int left(int j) { return 16 * (threadIdx.x / 32 / WarpsDown % WarpsAcross * kAcross + j); }

  template <class Left>
  __forceinline__ Quad take_rows(Left a, int i, int term) {
    const Quad rows = a.template fragment<true>(top(i) < Rows ? top(i) : 0, term);
    if (SumsRows && left(0) == 0) mma(row_sums_[i], rows, kTwoOnes, kTwoOnes);
    return rows;
  }

  template <class Left, class Right>
  __forceinline__ void add_by_warps(Left a, Right b) {
#pragma unroll
    for (int term = 0; term < Left::kDepth; term += 16) {
      Quad rows[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) rows[i] = take_rows(a, i, term);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const Quad cols = b.template fragment<false>(left(j) < Cols ? left(j) : 0, term);
#pragma unroll
        for (int i = 0; i < 2 * kDown; ++i)
          mma(sums_[i / 2][j][i % 2], rows[i / 2], cols.at[i % 2 * 2], cols.at[i % 2 * 2 + 1]);
      }
    }
  }

  // Four warps read the right factor once between them, and shared memory's bandwidth is what limits a product.
  template <class Left, class Right>
  __forceinline__ void add_by_warpgroups(Left a, Right b) {
    constexpr int kFragments = kDown * ceil_div(+Left::kDepth, 16), kAtOnce = kAcross % 4 == 0 ? 4 : 2 - kAcross % 2;
    // A fragment keeps its registers until its product is done, and the sums leave only so many.
    constexpr int kRound = kDown * kAcross > 4 ? 4 : 8;
    const int first = __shfl_sync(~0U, left(0), 0);  // tells the compiler that the warp agrees on it
#pragma unroll
    for (int done = 0; done < kFragments; done += kRound) {
      Quad rows[kRound];
#pragma unroll
      for (int i = done; i < smaller(done + kRound, +kFragments); ++i)
        rows[i - done] = take_rows(a, i % kDown, i / kDown * 16);
      pin_sums();
      hopper::begin_products();
#pragma unroll
      for (int i = done; i < smaller(done + kRound, +kFragments); ++i) {
#pragma unroll
        for (int j = 0; j < kAcross; j += kAtOnce) {
          hopper::multiply_fragment<16 * kAtOnce, Right::kTransposed>(sums_[i % kDown][j][0], rows[i - done].at,
                                                                      b.describe(first + 16 * j, i / kDown * 16));
        }
      }
      hopper::end_products();
      hopper::await_products<0>();
      pin_sums();
    }
  }

  __forceinline__ void pin_sums() {
#pragma unroll
    for (int i = 0; i < kDown * kAcross; ++i) hopper::pin_eight(sums_[i / kAcross][i % kAcross][0]);
  }

  float sums_[kDown][kAcross][2][4] = {};
  float row_sums_[kDown][4] = {};
};

}  // namespace lockstep
