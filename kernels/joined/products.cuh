// The GPU's code for the products of bodies.cuh.
#pragma once

#include "kernels/cuda/tensor_core.cuh"
#include "kernels/joined/bodies.cuh"
#include "kernels/math/activation.cuh"

namespace lockstep {

// Starts to copy Rows x Cols of bf16 from `corner`, with zeros past `rows` and `cols`.
template <int Rows, int Cols>
__forceinline__ void fetch_matrix(int offset, const char* corner, int pitch, int rows = Rows, int cols = Cols) {
  constexpr unsigned kPacks = Cols / kPack;
#pragma unroll
  for (int first = 0; first < Rows * kPacks; first += kTileThreads) {
    const int row = (first + threadIdx.x) / kPacks;
    const int col = (first + threadIdx.x) % kPacks * kPack;
    if (first + kTileThreads > Rows * kPacks && row >= Rows) break;
    const bool exists = (rows == Rows || row < rows) && (cols == Cols || col < cols);
    copy_soon(offset + 2 * (row * banked_pitch(Cols) + col), corner + (exists ? 2 * (row * pitch + col) : 0), exists);
  }
}

template <class Stage>
struct SlabWalk {
  static constexpr TileProduct kBody = Stage::kBody;
  static constexpr int kNextWeight = 0, kX = 1, kWeight = 2, kBias = 3, kY = 3 + kBody.has_bias;
  static constexpr int kWarpsDown = kBody.tile_rows == 64 ? 2 : 1;

  static constexpr int place(int slab) { return (Stage::kBody.slabs_before + slab) % 2 * Stage::kBody.slab_bytes; }

  // The slab after this product's last is the next product's first.
  template <int Slab>
  __forceinline__ static void fetch(const Buffers& buffers) {
    constexpr bool kIsOwn = Slab < kBody.weight.slabs();
    constexpr SlabbedWeight kFrom = kIsOwn ? kBody.weight : kBody.next;
    if constexpr (kFrom.outputs > 0) {
      constexpr int kAt = kIsOwn ? Slab : 0, kPlace = place(Slab);
      constexpr int kCorner = kFrom.has_inputs_in_rows != 0
                                  ? kFrom.first_input(kAt) * kFrom.pitch + kFrom.first_output(kAt)
                                  : kFrom.first_output(kAt) * kFrom.pitch + kFrom.first_input(kAt);
      fetch_matrix<kFrom.stored_rows(kAt), kFrom.stored_cols(kAt)>(
          kPlace, buffers.as<char>(kIsOwn ? kWeight : kNextWeight) + 2 * kCorner, kFrom.pitch);
      close_copy_group();
    }
  }

  template <int Slab, class Product>
  __forceinline__ static void add(const Buffers& buffers, Product& product) {
    constexpr SlabbedWeight kOwn = kBody.weight;
    constexpr Factor kInput{Stage::kWiring.wires[kX].offset + 2 * kOwn.first_input(Slab), kBody.x_pitch,
                            kBody.tile_rows, kOwn.depth(Slab), false};
    constexpr Factor kWeights{place(Slab), banked_pitch(kOwn.stored_cols(Slab)), kOwn.width(Slab), kOwn.depth(Slab),
                              kOwn.has_inputs_in_rows != 0};
    await_copies<0>();
    fetch<Slab + 1>(buffers);
    product.template add<kOwn.depth(Slab)>(kInput, kWeights);
    if constexpr ((Slab + 1) % kOwn.depth_slabs() != 0) add<Slab + 1>(buffers, product);
  }

  // All outputs from those of `Slab` on.
  template <int Slab>
  __forceinline__ static void multiply(const Buffers& buffers) {
    constexpr TileProduct kFixed = kBody;
    constexpr int kFirst = kFixed.weight.first_output(Slab), kWidth = kFixed.weight.width(Slab);
    constexpr int kTile = Stage::kWiring.wires[kY].offset;
    BlockProduct<kFixed.tile_rows, kWidth, kWarpsDown, kTileThreads / 32 / kWarpsDown> product;
    unsigned bias[2 * product.kAcross][2] = {};
#pragma unroll
    for (int j = 0; j < 2 * product.kAcross * kFixed.has_bias; ++j) {
      const int col = kFirst + smaller(product.col(j / 2, j % 2), kWidth - 2);
      kFixed.y.template load_run<2>(buffers.at[kBias], 0, col, [&](int i, unsigned bits) { bias[j][i] = bits; });
    }
    add<Slab>(buffers, product);
    product.for_each_pair([&](int row, int col, int j, const float* sums) {
      constexpr Layout kResult = Stage::kBody.y;
      constexpr Activation kKind = Stage::kBody.relu != 0 ? Activation::relu : Activation::identity;
      const float pair[] = {activate(kKind, sums[0] + kResult.decode(bias[j][0])),
                            activate(kKind, sums[1] + kResult.decode(bias[j][1]))};
      kResult.store_run<2>(block_memory + kTile, row, kFirst + col, [&](int i) { return pair[i]; });
    });
    constexpr int kNext = Slab + kFixed.weight.depth_slabs();
    if constexpr (kNext < kFixed.weight.slabs()) multiply<kNext>(buffers);
  }
};

template <class Stage>
__forceinline__ void TileProduct::run(const Buffers& buffers, int /*block*/) {
  if constexpr (Stage::kBody.weight.outputs > 0) {
    SlabWalk<Stage>::template multiply<0>(buffers);
  } else {
    SlabWalk<Stage>::template fetch<0>(buffers);
  }
}

template <class Stage>
__forceinline__ void SplitProduct::run(const Buffers& buffers, int block) {
  constexpr SplitProduct kBody = Stage::kBody;
  constexpr int kRows = smaller(kBody.m, kSlab), kCols = smaller(kBody.n, kSlab), kHeld = kBody.chunks_held;
  constexpr int kRun = round_up(ceil_div(kBody.rows, kBody.splits), 16), kChunks = ceil_div(kRun, +kChunkRows);
  const int split = block / kBody.tiles();
  const int top = block % kBody.tiles() / ceil_div(kBody.n, kSlab) * kSlab;
  const int left = block % ceil_div(kBody.n, kSlab) * kSlab;
  const int end = smaller((split + 1) * kRun, kBody.rows);

  const auto fetch = [&](int chunk) {
    constexpr SplitProduct kOwn = Stage::kBody;
    const long long first = split * kRun + chunk * kChunkRows;
    const int rows = smaller<int>(end - first, +kChunkRows);
    const int place = chunk % kHeld * kOwn.chunk_bytes();
    if (rows > 0) {
      fetch_matrix<kChunkRows, kRows>(place, buffers.as<char>(0) + 2 * (first * kOwn.m + top), kOwn.m, rows,
                                      smaller(kOwn.m - top, +kRows));
      fetch_matrix<kChunkRows, kCols>(place + factor_bytes(kOwn.m), buffers.as<char>(1) + 2 * (first * kOwn.n + left),
                                      kOwn.n, rows, smaller(kOwn.n - left, +kCols));
    }
    close_copy_group();
  };
#pragma unroll 1
  for (int chunk = 0; chunk < kHeld - 1; ++chunk) fetch(chunk);
  BlockProduct<kRows, kCols, 4, kTileThreads / 32 / 4> product;
#pragma unroll 1
  for (int chunk = 0; chunk < kChunks && split * kRun + chunk * kChunkRows < end; ++chunk) {
    await_copies<kHeld - 2>();
    fetch(chunk + kHeld - 1);
    const int place = chunk % kHeld * kBody.chunk_bytes();
    product.template add<kChunkRows>({place, banked_pitch(kRows), kRows, kChunkRows, true},
                                     {place + factor_bytes(kBody.m), banked_pitch(kCols), kCols, kChunkRows, true});
  }
  product.for_each_pair([&](int row, int col, int /*j*/, const float* sums) {
    constexpr int kM = Stage::kBody.m, kN = Stage::kBody.n;
    if (top + row < kM && left + col < kN)
      write_as(buffers.as<float>(2) + (split * kM + top + row) * kN + left + col, Vector<float, 2>{{sums[0], sums[1]}});
  });
}

}  // namespace lockstep
