// Where a block of the persistent engine stands, and how its two roles hand work to each other.
#pragma once

#include "kernels/recurrence/tiling.cuh"

namespace lockstep {

using Quad = Vector<unsigned, 4>;

extern __shared__ __align__(128) char sweep_shared[];

// A thread's number within its role.
__forceinline__ unsigned role_thread() { return threadIdx.x % kRoleThreads; }

// Named barriers. One role signals without waiting and the other awaits; each stream has one for either direction.
struct Barrier {
  int id;

  static constexpr Barrier within_step(int stream) { return {1 + stream}; }
  static constexpr Barrier between_steps(int stream) { return {1 + kMostStreams + stream}; }

  __forceinline__ void signal() const { asm volatile("bar.arrive %0, %1;" ::"r"(id), "n"(kSweepThreads) : "memory"); }
  __forceinline__ void await() const { asm volatile("bar.sync %0, %1;" ::"r"(id), "n"(kSweepThreads) : "memory"); }

  template <bool Sends>
  __forceinline__ static void meet_own_role() {
    asm volatile("bar.sync %0, %1;" ::"n"(Sends ? 14 : 15), "n"(kRoleThreads) : "memory");
  }
};

template <class Fixed>
struct Group {
  static constexpr bool kBackward = Fixed::kBody.sweep.backward != 0;
  static constexpr int kStreams = Fixed::kBody.streams, kUnits = Fixed::kBody.units;
  static constexpr int kBlocks = Fixed::kBody.group_blocks(), kPhases = Fixed::kBody.sweep.cell.phases();
  static constexpr int kElements = Fixed::kBody.elements();

  __forceinline__ static int block() { return blockIdx.x % kBlocks; }
  __forceinline__ static int first_unit() { return block() * kUnits; }
  __forceinline__ static int first_sequence() { return blockIdx.x / kBlocks * kStreams * kTileSequences; }

  // Exchanges count up in the order in which a pass takes its steps and phases.
  __forceinline__ static int exchange(int longest, int step, int phase) {
    return kBackward ? (longest - step) * kPhases - 1 - phase : step * kPhases + phase;
  }

  template <int Phase>
  __forceinline__ static char* staging(int step, int stream) {
    constexpr int kAt = Fixed::kBody.staging_at(Phase), kBytes = Fixed::kBody.staging_bytes(Phase);
    return sweep_shared + kAt + (kBackward ? 2 * stream + step % 2U : stream) * kBytes;
  }
};

// Where `term` of `sequence` lies in a product's operand. See resident_weights.cuh.
__forceinline__ int operand_offset(unsigned sequence, unsigned term) {
  return term / kChunk * kChunkBytes + (sequence * kChunk + term % kChunk) * 2;
}

}  // namespace lockstep
