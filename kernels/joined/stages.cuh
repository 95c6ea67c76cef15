// Runs several bodies in one kernel. A body finds a tile in the block's memory where it expects a whole tensor, since
// it is given the address at which the tile's tensor would start.
#pragma once

#include "kernels/batch/batch.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/joined/products.cuh"
#include "kernels/map/map.cuh"
#include "kernels/softmax/softmax.cuh"

namespace lockstep {

// A value of type T, given as words. Those left out are 0.
template <class T, unsigned... Given>
struct Spelled {
  using Type = T;
  struct Words {
    unsigned at[sizeof(T) / 4];
  };
  static constexpr T kValue = __builtin_bit_cast(T, Words{{Given...}});
};

template <class Body>
struct WithinWarp : Body {
  constexpr TeamShape team() const { return Body::team().within_warp(); }
};

template <class Wires, class Body>
struct Stage {
  static constexpr Wiring kWiring = Wires::kValue;
  static constexpr auto kBody = Body::kValue;

  __forceinline__ static void run(const Buffers& all, int first_row) {
    constexpr Wiring kWires = kWiring;
    Buffers own;
#pragma unroll
    for (int i = 0; i < kWires.count; ++i) {
      const Wiring::Wire wire = kWires.wires[i];
      own.at[i] =
          wire.buffer >= 0 ? all.at[wire.buffer] : block_memory + (wire.offset - 1LL * first_row * wire.row_bytes);
    }
    if constexpr (kWires.meets_first != 0) __syncthreads();
    const int block = blockIdx.x - kWires.first_block;
    if constexpr (requires { kBody.team(); }) {
      run_items<Stage>(own, block);
    } else {
      Body::Type::template run<Stage>(own, block);
    }
  }

 private:
  template <class Fixed>
  __forceinline__ static void run_items(const Buffers& buffers, int block) {
    using Team = GpuTeam<Fixed>;
    constexpr int kAll = Fixed::kBody.items();
    constexpr int kItems = kWiring.items_per_block, kAtOnce = kTileThreads / Team::kSize;
    constexpr int kFirstThread = 32 * kWiring.first_warp;
    constexpr bool kFillsWarps =
        Team::kSize == 1 || (kItems * Team::kSize % 32 == 0 && kAll % 32 * Team::kSize % 32 == 0);
    const unsigned thread = (threadIdx.x + kTileThreads - kFirstThread) % kTileThreads;
    const int end = smaller((block + 1) * kItems, kAll);
#pragma unroll 4
    for (int turn = 0; turn < ceil_div(kItems, kAtOnce); ++turn) {
      const int first = block * kItems + turn * kAtOnce;
      const int item = first + thread / Team::kGroup * Team::kInterleave + thread % Team::kInterleave;
      if (Team::kSize == 1 ? item >= end : first + thread / 32 * (32 / Team::kSize) >= end) continue;
      // A team past the end must join its warp's reductions, but with no share of the work.
      Team team;
      if (!kFillsWarps && item >= end) team.member = 1 << 20;
      Fixed::kBody(kFillsWarps ? item : smaller(item, end - 1), team, buffers);
    }
  }
};

template <class... Stages>
template <class Fixed>
__forceinline__ void RowTiles<Stages...>::run(const Buffers& buffers) {
  constexpr int kRows = Fixed::kBody.rows_per_block;
  (Stages::run(buffers, blockIdx.x * kRows), ...);
}

template <class Own>
__forceinline__ void run_if_own_block(const Buffers& buffers) {
  constexpr unsigned kFirst = Own::kWiring.first_block, kBlocks = Own::kWiring.blocks;
  if (blockIdx.x - kFirst < kBlocks) Own::run(buffers, 0);
}

template <class... Stages>
template <class Fixed>
__forceinline__ void SideBySide<Stages...>::run(const Buffers& buffers) {
  (run_if_own_block<Stages>(buffers), ...);
}

}  // namespace lockstep
