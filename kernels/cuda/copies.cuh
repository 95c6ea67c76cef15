// A block's shared memory, and copies into it that run in the background. For GPUs only.
#pragma once

#include "kernels/cuda/hopper.cuh"

namespace lockstep {

constexpr bool kHasWarpgroups = __CUDA_ARCH__ == 900;

extern __shared__ __align__(1024) char block_memory[];

__forceinline__ unsigned shared_address(int offset) {
  return static_cast<unsigned>(__cvta_generic_to_shared(block_memory)) + offset;
}

// 16 bytes, or zeros in their place. `to` is an offset into shared memory's window.
__forceinline__ void start_copy(unsigned to, const void* from, bool exists = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0) : "memory");
}

__forceinline__ void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until all but this thread's last `Later` groups have arrived.
template <int Later>
__forceinline__ void await_own_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Later) : "memory");
}

// The same for the whole block. Warpgroups' products see the copies only if asked for.
template <int Later, bool ForWarpgroups>
__forceinline__ void await_copies() {
  await_own_copies<Later>();
  if constexpr (kHasWarpgroups && ForWarpgroups) hopper::publish_writes();
  __syncthreads();
}

}  // namespace lockstep
