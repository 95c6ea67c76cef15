// The GPU's code for the bodies of bodies.cuh.
#pragma once

#include "kernels/cuda/tensor_core.cuh"
#include "kernels/joined/bodies.cuh"
#include "kernels/math/activation.cuh"

namespace lockstep {

// Starts to copy Rows x Cols of bf16 from `corner`, with zeros past `rows` and `cols`.
template <int Rows, int Cols>
__forceinline__ void fetch_matrix(int offset, const char* corner, int pitch, int rows = Rows, int cols = Cols) {
  // Each thread keeps to one column, so that its addresses differ by constants.
  constexpr int kPacks = Cols / kPack, kAtOnce = kTileThreads / kPacks;
  const int top = threadIdx.x / kPacks, col = threadIdx.x % kPacks * kPack;
  if (top >= kAtOnce) return;
  const char* source = corner + 2 * (top * pitch + col);
  offset += 2 * (top * banked_pitch(Cols) + col);
#pragma unroll
  for (int first = 0; first < Rows; first += kAtOnce) {
    if (first + kAtOnce > Rows && first + top >= Rows) break;
    const bool exists = (rows == Rows || first + top < rows) && (cols == Cols || col < cols);
    copy_soon(offset + 2 * first * banked_pitch(Cols), exists ? source + 2 * first * pitch : corner, exists);
  }
}

template <SlabFetch Fetch>
__forceinline__ void fetch_slab(const Buffers& buffers) {
  constexpr Slab kFrom = Fetch.slab;
  if constexpr (kFrom.rows > 0) {
    constexpr int kBuffer = Fetch.buffer, kPlace = Fetch.place;
    fetch_matrix<kFrom.rows, kFrom.cols>(kPlace, buffers.as<char>(kBuffer) + 2 * kFrom.corner, kFrom.pitch);
    close_copy_group();
  }
}

template <class Stage>
__forceinline__ void SlabFetch::run(const Buffers& buffers, int /*block*/) {
  fetch_slab<Stage::kBody>(buffers);
}

template <class Stage>
struct SlabWalk {
  static constexpr TileProduct kBody = Stage::kBody;
  static constexpr int kX = 0, kBiasOrGate = 1, kY = 1 + kBody.has_bias + kBody.has_gate;
  static constexpr int kWarpsDown = kBody.tile_rows == 64 ? 2 : 1;

  template <int Turn, class Product>
  __forceinline__ static void add(const Buffers& buffers, Product& product) {
    constexpr SlabbedWeight kOwn = kBody.weight;
    constexpr Factor kInput{Stage::kWiring.wires[kX].offset + 2 * kOwn.first_input(Turn), kBody.x_pitch,
                            kBody.tile_rows, kOwn.depth(Turn), false};
    constexpr Factor kWeights{kBody.turns[Turn].place, banked_pitch(kOwn.stored(Turn).cols), kOwn.width(Turn),
                              kOwn.depth(Turn), kOwn.has_inputs_in_rows != 0};
    fetch_slab<kBody.turns[Turn].fetch>(buffers);
    product.template add<kOwn.depth(Turn)>(kInput, kWeights);
    if constexpr ((Turn + 1) % kOwn.depth_slabs() != 0) {
      await_copies<kBody.turns[Turn + 1].later_fetches>();
      add<Turn + 1>(buffers, product);
    }
  }

  // All outputs from those of `Turn` on.
  template <int Turn>
  __forceinline__ static void multiply(const Buffers& buffers, int first_row) {
    constexpr TileProduct kFixed = kBody;
    constexpr int kFirst = kFixed.weight.first_output(Turn), kWidth = kFixed.weight.width(Turn);
    constexpr int kTile = Stage::kWiring.wires[kY].offset;
    BlockProduct<kFixed.tile_rows, kWidth, kWarpsDown, kTileThreads / 32 / kWarpsDown> product;
    await_copies<kBody.turns[Turn].later_fetches>();
    // Read ahead of the product, which hides the wait for device memory.
    unsigned bias[2 * product.kAcross][2] = {};
    unsigned gates[2 * product.kDown][2 * product.kAcross] = {};
    product.for_each_pair([&](int row, int col, int i, int j, const float* /*sums*/) {
      constexpr TileProduct kOwn = Stage::kBody;
      constexpr Wiring::Wire kWire = Stage::kWiring.wires[kBiasOrGate];
      void* source = buffers.at[kBiasOrGate];
      if (kOwn.has_bias != 0 && i == 0)
        kOwn.y.load_run<2>(source, 0, kFirst + col, [&](int at, unsigned bits) { bias[j][at] = bits; });
      if (kOwn.has_gate == 0) return;
      gates[i][j] = read_as<unsigned>(
          kWire.buffer < 0 ? kOwn.gate.address(block_memory + kWire.offset, row, kFirst + col)
                           : kOwn.gate.address(source, smaller(first_row + row, kOwn.gate.rows - 1), kFirst + col));
    });
    add<Turn>(buffers, product);
    product.for_each_pair([&](int row, int col, int i, int j, const float* sums) {
      constexpr TileProduct kOwn = Stage::kBody;
      constexpr bool kRectifies =
          kOwn.activation == Activation::relu && kOwn.has_gate == 0 && kOwn.y.type == DType::bf16;
      float pair[2];
#pragma unroll
      for (int at = 0; at < 2; ++at) {
        pair[at] = kOwn.has_bias != 0 ? sums[at] + kOwn.y.decode(bias[j][at]) : sums[at];
        if (kOwn.has_gate != 0) {
          pair[at] *= slope(kOwn.activation, low_bf16(gates[i][j] >> 16 * at));
        } else if (!kRectifies) {
          pair[at] = activate(kOwn.activation, pair[at]);
        }
        // Padding stays 0, whatever the activation makes of 0.
        if (kOwn.y.cols % kPack != 0 && kFirst + col + at >= kOwn.y.cols) pair[at] = 0;
      }
      if (kRectifies)
        return write_as(kOwn.y.address(block_memory + kTile, row, kFirst + col), rectified_pair(pair[0], pair[1]));
      kOwn.y.store_run<2>(block_memory + kTile, row, kFirst + col, [&](int at) { return pair[at]; });
    });
    constexpr int kNext = Turn + kFixed.weight.depth_slabs();
    if constexpr (kNext < kFixed.weight.slabs()) multiply<kNext>(buffers, first_row);
  }
};

template <class Stage>
__forceinline__ void TileProduct::run(const Buffers& buffers, int block) {
  SlabWalk<Stage>::template multiply<0>(buffers, block * Stage::kBody.rows_per_block);
}

// Each thread keeps to one column of 16 bytes, or to a whole row that is shorter.
template <class Stage>
__forceinline__ void CopyTile::run(const Buffers& buffers, int block) {
  constexpr CopyTile kBody = Stage::kBody;
  constexpr int kSize = size_of(kBody.from.type), kRowBytes = pitch_for(kBody.from.cols) * kSize;
  constexpr int kPiece = kRowBytes % 16 == 0 ? 16 : smaller(kRowBytes, 8);
  constexpr int kAcross = kRowBytes / kPiece, kAtOnce = kTileThreads / kAcross;
  static_assert(kAtOnce > 0);
  using Piece = Vector<unsigned char, kPiece>;
  const int first = block * kBody.rows_per_block, top = threadIdx.x / kAcross;
  const int count = kBody.from.rows % kBody.rows_per_block == 0
                        ? kBody.rows_per_block
                        : smaller(kBody.from.rows - first, kBody.rows_per_block);
  if (top >= kAtOnce) return;
  const char* from = kBody.from.address(buffers.at[0], first + top, 0) + threadIdx.x % kAcross * kPiece;
  char* to = kBody.to.address(buffers.at[1], first + top, 0) + threadIdx.x % kAcross * kPiece;
#pragma unroll
  for (int row = 0; row < kBody.rows_per_block; row += kAtOnce) {
    if (row + top < count)
      write_as(to + row * kBody.to.pitch * kSize, read_as<Piece>(from + row * kBody.from.pitch * kSize));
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
    product.template add<kChunkRows, kBody.sums_a != 0>(
        {place, banked_pitch(kRows), kRows, kChunkRows, true},
        {place + factor_bytes(kBody.m), banked_pitch(kCols), kCols, kChunkRows, true});
  }
  product.for_each_pair([&](int row, int col, int /*i*/, int /*j*/, const float* sums) {
    constexpr int kM = Stage::kBody.m, kN = Stage::kBody.n;
    if (top + row < kM && left + col < kN)
      write_as(buffers.as<float>(2) + (split * kM + top + row) * kN + left + col, Vector<float, 2>{{sums[0], sums[1]}});
  });
  if (kBody.sums_a == 0 || left > 0) return;
  product.for_each_row_sum([&](int row, float sum) {
    constexpr int kM = Stage::kBody.m;
    if (top + row < kM) buffers.as<float>(3)[split * kM + top + row] = sum;
  });
}

}  // namespace lockstep
