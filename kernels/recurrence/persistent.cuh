// The persistent engine: one launch takes a sweep through all its steps. tiling.cuh explains the scheme.
#pragma once

#include "kernels/cuda/hopper.cuh"
#include "kernels/recurrence/cell_warps.cuh"
#include "kernels/recurrence/product_warps.cuh"

namespace lockstep {

template <class Fixed>
__forceinline__ void PersistentSweep::run(const Buffers& buffers) {
  constexpr PersistentSweep kPlan = Fixed::kBody;
  constexpr int kZeroed = kPlan.weights_at(0), kCellRegisters = kPlan.cell_registers;
  for (int at = 16 * threadIdx.x; at < kZeroed; at += 16 * kSweepThreads) write_as(block_memory + at, Quad{});

  const int first = Group<Fixed>::first_sequence();
  int longest = 0;
  for (int i = threadIdx.x % 32; i < kPlan.streams * kTileSequences; i += 32) {
    if (first + i < kPlan.sweep.batch) longest = larger(longest, kPlan.sweep.length(buffers, first + i));
  }
  longest = __reduce_max_sync(~0U, longest);
  __syncthreads();

  const Link<Fixed> link(buffers);
  if (threadIdx.x < kRoleThreads) {
    hopper::raise_registers<kRegistersOfBothRoles - kCellRegisters>();
    ProductWarps<Fixed>(buffers, link).run(longest);
    link.close();
  } else {
    hopper::lower_registers<kCellRegisters>();
    CellWarps<Fixed>(buffers, link).run(longest);
    link.close();
  }
}

}  // namespace lockstep
