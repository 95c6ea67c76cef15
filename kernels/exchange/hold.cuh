// Stands in for a collective in benchmarks.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

// Each block keeps its place for Buffers::argument microseconds.
struct Hold {
  static constexpr const char* kName = "Hold";
  static constexpr const char* kHeader = "kernels/exchange/hold.cuh";
  unsigned nap_nanoseconds = 200;

#ifdef __CUDACC_RTC__
  __forceinline__ static unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }

  template <class Fixed>
  __forceinline__ static void run(const Buffers& buffers) {
    constexpr unsigned kNap = Fixed::kBody.nap_nanoseconds;
    if (threadIdx.x == 0) {
      const unsigned long long end = nanoseconds() + 1000ULL * buffers.argument;
      while (nanoseconds() < end) asm volatile("nanosleep.u32 %0;" ::"r"(kNap));
    }
    __syncthreads();
  }
#endif
};

}  // namespace lockstep
