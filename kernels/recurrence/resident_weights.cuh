// A warp's share of one phase's recurrent weights, held on chip for the whole sweep as tensor-core operands.
//
// A sum may run in any order, so each lane takes 8 consecutive terms of a chunk. Then both operands move as 16 bytes:
// a chunk of the other operand is stored as [sequence][32 terms], and lane l reads its l-th 16 bytes.
#pragma once

#include "kernels/recurrence/group.cuh"

namespace lockstep {

template <class Fixed, int Phase>
class ResidentWeights {
 public:
  static constexpr WarpSplit kSplit = Fixed::kBody.split(Phase);
  static constexpr int kTiles = kSplit.tiles(), kChunks = kSplit.chunks();

  __forceinline__ static int tile_of(int local) { return threadIdx.x / 32 / kSplit.across + local * kDown; }
  __forceinline__ static int sum_part() { return threadIdx.x / 32 % kSplit.across; }

  // Those for shared memory go first, while the registers are still free to keep many loads under way.
  __forceinline__ void load(const Buffers& buffers, int first_unit) {
    const auto read = [&](int index) {
      const int tile = tile_of(index % kTiles);
      const int term = chunk_of(index / kTiles) * kChunk + threadIdx.x % 4 * 8;
      return Fixed::kBody.sweep.backward != 0 ? read_transposed(buffers, first_unit, tile, term)
                                              : read_straight(buffers, first_unit, tile, term);
    };
#pragma unroll 8
    for (int count = 1; count <= kShared; ++count) {
      const int index = ceil_div(count * kTiles * kChunks, larger(+kShared, 1)) - 1;
      const Fragment fragment = read(index);
      *shared_half(index, 0) = fragment.half[0];
      *shared_half(index, 1) = fragment.half[1];
    }
    __syncwarp();
#pragma unroll
    for (int index = 0; index < kTiles * kChunks; ++index) {
      if (!is_shared(index)) held_[index - shared_before(index)] = read(index);
    }
  }

  // Multiplies by the operand that read(byte offset) gives, and calls take(tile, sums) as each tile is done.
  // A lane's four sums are rows l / 4 and l / 4 + 8 of the tile, each for sequences 2 (l % 4) and the next.
  template <class Read, class Take>
  __forceinline__ void multiply(Read read, Take take) const {
    // Enough independent sums hide the instruction's latency; few at a time let the first ones be sent early.
    constexpr int kTogether = Fixed::kBody.sweep.backward != 0 ? smaller(kTiles, 2) : smaller(kTiles, 4);
    constexpr int kSums = kTogether <= 2 ? 2 : 1;
    constexpr bool kReadsAhead = kChunks <= (Fixed::kBody.in_cluster != 0 ? 4 : 8);
    const auto operand = [&](int chunk) {
      return read(smaller(chunk_of(chunk), kSplit.all_chunks - 1) * kChunkBytes + threadIdx.x % 32 * 16);
    };
    Quad ahead[kReadsAhead ? kChunks : 1];
    if constexpr (kReadsAhead) {
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) ahead[chunk] = operand(chunk);
    }
#pragma unroll
    for (int first = 0; first < kTiles; first += kTogether) {
      float sums[kTogether][kSums][4] = {};
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const Quad b = kReadsAhead ? ahead[kReadsAhead ? chunk : 0] : operand(chunk);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
#pragma unroll
          for (int i = 0; i < kTogether; ++i) {
            if (first + i < kTiles)
              mma(sums[i][half % kSums], fragment_half(chunk * kTiles + first + i, half), b.at[2 * half],
                  b.at[2 * half + 1]);
          }
        }
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[i][0][j] += kSums > 1 ? sums[i][kSums - 1][j] : -0.0F;
        if (first + i < kTiles) take(tile_of(first + i), sums[i][0]);
      }
    }
  }

 private:
  struct Fragment {
    Quad half[2];
  };

  static constexpr int kDown = kSplit.down();
  static constexpr int kShared = Fixed::kBody.shared_fragments(Phase);
  static constexpr int kSharedAt = Fixed::kBody.weights_at(Phase);

  __forceinline__ static int chunk_of(int local) { return sum_part() * kChunks + local; }

  // Those in shared memory are spread evenly, so that their loads overlap the others' products.
  static constexpr int shared_before(int index) { return index * kShared / (kTiles * kChunks); }
  static constexpr bool is_shared(int index) { return shared_before(index + 1) > shared_before(index); }

  __forceinline__ static Quad* shared_half(int index, int half) {
    return reinterpret_cast<Quad*>(block_memory + kSharedAt) + (2 * shared_before(index) + half) * kRoleThreads +
           threadIdx.x;
  }

  __forceinline__ Quad fragment_half(int index, int half) const {
    return is_shared(index) ? *shared_half(index, half) : held_[index - shared_before(index)].half[half];
  }

  // The weight's row for the block's `own`-th gate value in this phase, or -1.
  __forceinline__ static int weight_row(int first_unit, int own) {
    constexpr PersistentSweep kPlan = Fixed::kBody;
    const int gate = own / kPlan.units;
    const int unit = first_unit + own % kPlan.units;
    return gate < kPlan.sweep.cell.gates_in(Phase) && unit < kPlan.sweep.units
               ? (Cell::first_gate(Phase) + gate) * kPlan.sweep.units + unit
               : -1;
  }

  template <class T>
  __forceinline__ static T read_weights(const Buffers& buffers, int row, int col) {
    constexpr Layout kWeight = Fixed::kBody.sweep.weight();
    return row >= 0 && col < kWeight.pitch ? read_as<T>(kWeight.address(buffers.at[ForwardSlot::weight], row, col))
                                           : T{};
  }

  __forceinline__ static Fragment read_straight(const Buffers& buffers, int first_unit, int tile, int term) {
    const int own = tile * kTileRows + threadIdx.x % 32 / 4;
    const auto top = read_weights<Quad>(buffers, weight_row(first_unit, own), term);
    const auto bottom = read_weights<Quad>(buffers, weight_row(first_unit, own + 8), term);
    return {
        {{{top.at[0], bottom.at[0], top.at[1], bottom.at[1]}}, {{top.at[2], bottom.at[2], top.at[3], bottom.at[3]}}}};
  }

  // Here a lane's two rows of the tile stand for neighbouring units, 2 (l / 4) and the next, which load as one word.
  __forceinline__ static Fragment read_transposed(const Buffers& buffers, int first_unit, int tile, int term) {
    const int col = tile * kTileRows + threadIdx.x % 32 / 4 * 2;
    Fragment fragment;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const auto even = read_weights<unsigned>(buffers, weight_row(first_unit, term + 2 * pair), col);
      const auto odd = read_weights<unsigned>(buffers, weight_row(first_unit, term + 2 * pair + 1), col);
      fragment.half[pair / 2].at[pair % 2 * 2] = __byte_perm(even, odd, 0x5410);
      fragment.half[pair / 2].at[pair % 2 * 2 + 1] = __byte_perm(even, odd, 0x7632);
    }
    return fragment;
  }

  Fragment held_[larger(kTiles * kChunks - kShared, 1)];
};

}  // namespace lockstep
