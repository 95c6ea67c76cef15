// Where a block of the persistent engine stands, and how its two roles hand work to each other.
#pragma once

#include "kernels/cuda/copies.cuh"
#include "kernels/cuda/tensor_core.cuh"
#include "kernels/recurrence/tiling.cuh"

namespace lockstep {

// A thread's number within its role.
__forceinline__ unsigned role_thread() { return threadIdx.x % kRoleThreads; }

// Both roles meet once per stream and phase, from their own code. What one has staged, the other then reads while
// the first fills the second staging area.
__forceinline__ void meet_other_role() { asm volatile("barrier.sync 0;" ::: "memory"); }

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
    return block_memory + kAt + (step * kStreams + stream) % 2U * kBytes;
  }
};

// Where `term` of `sequence` lies in a product's operand. See resident_weights.cuh.
__forceinline__ int operand_offset(unsigned sequence, unsigned term) {
  return term / kChunk * kChunkBytes + (sequence * kChunk + term % kChunk) * 2;
}

}  // namespace lockstep
