// Tiles of 64 x 64 for one Hopper warpgroup, in shared memory and in registers, and their asynchronous products.
#pragma once

#include "kernels/cuda/copies.cuh"
#include "kernels/cuda/hopper.cuh"

namespace lockstep {

// A thread holds 16 pairs of neighbouring columns of a tile in registers, in the same places for sums and for factors.
constexpr int kPairs = 16;
__forceinline__ int row_of_pair(int pair) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + pair % 2 * 8; }
__forceinline__ int col_of_pair(int pair) { return pair / 2 * 8 + threadIdx.x % 4 * 2; }

// Tells the compiler that an asynchronous product reads or writes these registers at this point.
__forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__forceinline__ void pin(unsigned& value) { asm volatile("" : "+r"(value)::"memory"); }

template <class T, int Count>
struct InRegisters {
  T at[Count];

  __forceinline__ void pin_all() {
#pragma unroll
    for (T& value : at) pin(value);
  }
};
using Sums = InRegisters<float, 2 * kPairs>;
using Factor = InRegisters<unsigned, kPairs>;  // bf16

__forceinline__ Factor rounded(const Sums& sums) {
  Factor factor;
#pragma unroll
  for (int pair = 0; pair < kPairs; ++pair) factor.at[pair] = bf16_pair(sums.at[2 * pair], sums.at[2 * pair + 1]);
  return factor;
}

__forceinline__ void copy_pack(const void* from, char* to, bool exists = true) {
  start_copy(static_cast<unsigned>(__cvta_generic_to_shared(to)), from, exists);
}

// 64 columns of one example's steps in a bf16 tensor.
template <int Steps, int Pitch>
struct Strip {
  unsigned short* start;

  __forceinline__ static bool exists(int step) { return Steps % 128 == 0 || step < Steps; }
  __forceinline__ unsigned short* at(int step, int col) const { return start + (step * Pitch + col); }
};

// bf16 in shared memory, with the 128-byte swizzle that spreads a column over all banks.
struct SharedTile {
  static constexpr int kBytes = 64 * 128;
  char* start;

  __forceinline__ char* at(int row, int col) const { return start + row * 128 + (2 * col ^ row % 8 * 16); }

  // Steps past the end become zeros.
  template <class From>
  __forceinline__ void start_loading(const From& strip, int first_step) const {
    const int row = threadIdx.x / 8;
    const int col = threadIdx.x % 8 * kPack;
#pragma unroll
    for (int down = 0; down < 64; down += 16) {
      const bool exists = strip.exists(first_step + row + down);
      copy_pack(exists ? strip.at(first_step + row, col) + (strip.at(down, 0) - strip.start) : strip.start,
                at(row, col) + down * 128, exists);
    }
  }

  __forceinline__ Factor read() const {
    Factor factor;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair)
      factor.at[pair] = read_as<unsigned>(at(row_of_pair(pair), col_of_pair(pair)));
    return factor;
  }

  // By way of this tile, so that whole rows are written. A warp touches only the rows that it holds.
  template <class To>
  __forceinline__ void store(const Factor& values, const To& strip, int first_step) const {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) write_as(at(row_of_pair(pair), col_of_pair(pair)), values.at[pair]);
    __syncwarp();
    const int col = threadIdx.x % 8 * kPack;
#pragma unroll
    for (int down = 0; down < 16; down += 4) {
      const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 8 + down;
      if (strip.exists(first_step + row))
        write_as(strip.at(first_step + row, col), read_as<Vector<unsigned, 4>>(at(row, col)));
    }
  }

  __forceinline__ unsigned long long describe(unsigned offset) const {
    return hopper::describe(static_cast<unsigned>(__cvta_generic_to_shared(start)), offset);
  }
};

// Starts sums = left x right^T, or with `Adds` sums += left x right.
template <bool Adds>
__forceinline__ void start_product(Sums& sums, Factor& left, const SharedTile& right) {
  left.pin_all();
  sums.pin_all();
  hopper::begin_products();
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const unsigned long long part = right.describe(k * (Adds ? 16 * 128 : 32));
    if (Adds || k > 0) {
      hopper::multiply_fragment<64, Adds ? 1 : 0>(sums.at, left.at + 4 * k, part);
    } else {
      hopper::multiply_fragment<64, 0, 0>(sums.at, left.at, part);
    }
  }
  hopper::end_products();
}

// Until all products but the last `Pending` are done, among them that of `sums`.
template <int Pending>
__forceinline__ void wait_for_product(Sums& sums) {
  hopper::await_products<Pending>();
  sums.pin_all();
}

}  // namespace lockstep
