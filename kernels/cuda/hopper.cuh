// Hopper's barriers, copy engine and warpgroup products. Addresses are offsets into shared memory's window.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep::hopper {

// Completes a phase once its arrivals, and the bytes that they announced, have come.
struct Barrier {
  unsigned address;

  __forceinline__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  __forceinline__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __forceinline__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  // `phase` must be the present one or the one before. Phase -1 is complete from the start.
  __forceinline__ void wait(int phase) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address),
        "r"(phase & 1)
        : "memory");
  }
};

// Lets the copy engine and warpgroup products see what this thread has written to shared memory.
__forceinline__ void publish_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// For a whole warpgroup. One takes the registers that another has given up.
template <int PerThread>
__forceinline__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PerThread));
}
template <int PerThread>
__forceinline__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(PerThread));
}

__forceinline__ void copy_box(unsigned to, const void* map, Barrier done, int first, int second, int third) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], "
      "[%2];" ::"r"(to),
      "l"(map), "r"(done.address), "r"(first), "r"(second), "r"(third)
      : "memory");
}

// One tap of each window, starting with the window whose corner is at x and y.
__forceinline__ void copy_taps(unsigned to, const void* map, Barrier done, int channel, int x, int y, int image,
                               unsigned short tap_x, unsigned short tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// A matrix as the copy engine leaves it: rows of 128 bytes, swizzled in groups of eight.
__forceinline__ unsigned long long describe(unsigned address, unsigned offset = 0) {
  constexpr unsigned long long kGroup = 1024 / 16;
  return (1ULL << 62) | (kGroup << 32) | (address % (1U << 18) / 16 + offset / 16 + unsigned{kGroup << 16});
}

#define LOCKSTEP_FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define LOCKSTEP_SIXTEEN(i) LOCKSTEP_FOUR(i), LOCKSTEP_FOUR(i + 4), LOCKSTEP_FOUR(i + 8), LOCKSTEP_FOUR(i + 12)
#define LOCKSTEP_SUMS LOCKSTEP_SIXTEEN(0), LOCKSTEP_SIXTEEN(16), LOCKSTEP_SIXTEEN(32), LOCKSTEP_SIXTEEN(48)
#define LOCKSTEP_FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(Adds), "n"(TransposesB)

// sums [64, 128] += a [64, 16] x b [128, 16]^T, in the background. If transposed, a is stored as [16, 64].
template <int TransposesA>
__forceinline__ void multiply(float (&sums)[64], unsigned a, unsigned b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, "
      "%23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, "
      "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63 "
      "}, %64, %65, 1, 1, 1, %66, 0;"
      : LOCKSTEP_SUMS
      : "l"(describe(a)), "l"(describe(b)), "n"(TransposesA));
}

// sums [64, Cols] += a [64, 16] x b [Cols, 16]^T, for 16, 32 or 64 columns. Each warp gives its 16 rows of a as mma()
// takes them, and b is described. If transposed, b is stored as [16, Cols]. Unless it adds, it replaces the sums.
template <int Cols, int TransposesB, int Adds = 1>
__forceinline__ void multiply_fragment(float* sums, const unsigned* a, unsigned long long b) {
  if constexpr (Cols == 16) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
        "{%8, %9, %10, %11}, %12, %13, 1, 1, %14;"
        : LOCKSTEP_FOUR(0), LOCKSTEP_FOUR(4)
        : LOCKSTEP_FACTORS);
  } else if constexpr (Cols == 32) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, "
        "%13, %14, %15}, {%16, %17, %18, %19}, %20, %21, 1, 1, %22;"
        : LOCKSTEP_SIXTEEN(0)
        : LOCKSTEP_FACTORS);
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, "
        "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
        "{%32, %33, %34, %35}, %36, %37, 1, 1, %38;"
        : LOCKSTEP_SIXTEEN(0), LOCKSTEP_SIXTEEN(16)
        : LOCKSTEP_FACTORS);
  }
}

// Keeps the compiler from moving a use of `sums` across this point.
__forceinline__ void pin(float (&sums)[64]) { asm volatile("" : LOCKSTEP_SUMS::"memory"); }
__forceinline__ void pin_eight(float* sums) { asm volatile("" : LOCKSTEP_FOUR(0), LOCKSTEP_FOUR(4)::"memory"); }

#undef LOCKSTEP_FACTORS
#undef LOCKSTEP_SUMS
#undef LOCKSTEP_SIXTEEN
#undef LOCKSTEP_FOUR

__forceinline__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__forceinline__ void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Until only the last `Pending` groups of products may be unfinished.
template <int Pending>
__forceinline__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Eight sums of each lane are four matrices of 8 x 8. Column i of matrix m goes where lane 8 m + i points.
__forceinline__ void store_transposed(unsigned to, const float* sums) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
               "r"(bf16_pair(sums[0], sums[1])), "r"(bf16_pair(sums[2], sums[3])), "r"(bf16_pair(sums[4], sums[5])),
               "r"(bf16_pair(sums[6], sums[7]))
               : "memory");
}

}  // namespace lockstep::hopper
