// The GPU's code for the bodies of bodies.cuh.
#pragma once

#include "kernels/joined/block_product.cuh"
#include "kernels/joined/bodies.cuh"
#include "kernels/math/activation.cuh"

namespace lockstep {

// Starts to copy Rows x Cols of bf16 from `corner`, with zeros past `rows` and `cols`.
template <int Rows, int Cols, int PitchOnChip>
__forceinline__ void fetch_matrix(int offset, const char* corner, int pitch, int rows = Rows, int cols = Cols) {
  // Each thread keeps to one column, so that its addresses differ by constants. Eight threads fill one row of a panel,
  // since a copy is far slower if theirs is scattered.
  constexpr bool kIsInPanels = PitchOnChip == kPanels;
  constexpr int kRows = round_up(Rows, kIsInPanels ? 16 : 1), kCols = round_up(Cols, kIsInPanels ? 16 : 1);
  constexpr int kPacks = kIsInPanels ? power_of_two_for(kCols / kPack, 32) : kCols / kPack,
                kAtOnce = kTileThreads / kPacks;
  const int top = threadIdx.x / kPacks, col = threadIdx.x % kPacks * kPack;
  if (top >= kAtOnce || col >= kCols) return;
  const char* source = corner + 2 * (top * pitch + col);
  const unsigned to = shared_address(offset + place_on_chip(Rows, PitchOnChip, top, col / kPack));
#pragma unroll
  for (int first = 0; first < kRows; first += kAtOnce) {
    if (first + kAtOnce > kRows && first + top >= kRows) break;
    const bool exists = (rows == kRows || first + top < rows) && (cols == kCols || col < cols);
    start_copy(to + place_on_chip(Rows, PitchOnChip, first, 0), exists ? source + 2 * first * pitch : corner, exists);
  }
}

template <SlabFetch Fetch>
__forceinline__ void fetch_slab(const Buffers& buffers) {
  constexpr Slab kFrom = Fetch.slab;
  if constexpr (kFrom.rows > 0) {
    constexpr int kBuffer = Fetch.buffer, kPlace = Fetch.place;
    fetch_matrix<kFrom.rows, kFrom.cols, kFrom.pitch_on_chip>(kPlace, buffers.as<char>(kBuffer) + 2 * kFrom.corner,
                                                              kFrom.pitch);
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
  // A warp on its own takes 32 columns where the rows leave enough warps for that.
  static constexpr int kWarpsDown = kBody.weight.warpgroups_down > 0
                                        ? 4 * kBody.weight.warpgroups_down
                                        : smaller(kBody.tile_rows / 16,
                                                  kTileThreads / 32 /
                                                      power_of_two_for(ceil_div(kBody.weight.outputs, 32), kSlab / 32));

  template <int Turn, class Product>
  __forceinline__ static void add(const Buffers& buffers, Product& product) {
    constexpr SlabbedWeight kOwn = kBody.weight;
    constexpr int kInput = Stage::kWiring.wires[kX].offset + 2 * kOwn.first_input(Turn),
                  kSlabAt = kBody.turns[Turn].place;
    fetch_slab<kBody.turns[Turn].fetch>(buffers);
    product.add(
        Factor<kBody.tile_rows, kOwn.depth(Turn), false, kBody.x_pitch>{kInput},
        Factor<kOwn.width(Turn), kOwn.depth(Turn), kOwn.has_inputs_in_rows != 0, kOwn.stored(Turn).pitch_on_chip>{
            kSlabAt});
    if constexpr ((Turn + 1) % kOwn.depth_slabs() != 0) {
      await_copies<kBody.turns[Turn + 1].later_fetches, kOwn.warpgroups_down != 0>();
      add<Turn + 1>(buffers, product);
    }
  }

  // All outputs from those of `Turn` on.
  template <int Turn>
  __forceinline__ static void multiply(const Buffers& buffers, int first_row) {
    constexpr int kFirst = kBody.weight.first_output(Turn), kWidth = kBody.weight.width(Turn);
    BlockProduct<kBody.tile_rows, kWidth, kWarpsDown, kTileThreads / 32 / kWarpsDown> product;
    await_copies<kBody.turns[Turn].later_fetches, kBody.weight.warpgroups_down != 0>();
    // Read ahead of the product, which hides the wait for device memory.
    Extra extras[2 * product.kDown][2 * product.kAcross] = {};
    product.for_each_pair([&](int row, int col, int i, int j, const float* /*sums*/) {
      if constexpr (kHasGate) extras[i][j] = gate_at(buffers, first_row, row, kFirst + col);
      if constexpr (kHasBias) extras[i][j] = i == 0 ? pair_at(buffers.at[kBiasOrGate], kFirst + col) : extras[0][j];
    });
    add<Turn>(buffers, product);
    product.for_each_pair([&](int row, int col, int i, int j, const float* sums) {
      store(row, kFirst + col, finish(sums[0], half_of(extras[i][j], 0), kFirst + col),
            finish(sums[1], half_of(extras[i][j], 1), kFirst + col + 1));
    });
    constexpr int kNext = Turn + kBody.weight.depth_slabs();
    if constexpr (kNext < kBody.weight.slabs()) multiply<kNext>(buffers, first_row);
  }

 private:
  // Plain constants, since the compiler spends long on a copy of the body in each unrolled turn.
  static constexpr bool kHasBias = kBody.has_bias != 0, kHasGate = kBody.has_gate != 0;
  static constexpr bool kIsNarrow = kBody.y.type == DType::bf16;
  static constexpr Activation kActivation = kBody.activation;
  static constexpr bool kRectifies = kActivation == Activation::relu && !kHasGate && kIsNarrow;
  using Extra = Vector<unsigned, kIsNarrow ? 1 : 2>;  // two biases or gates, as stored

  __forceinline__ static Extra pair_at(const void* base, long long element) {
    return read_as<Extra>(static_cast<const char*>(base) + sizeof(Extra) / 2 * element);
  }

  __forceinline__ static float half_of(const Extra& pair, int half) {
    return kIsNarrow ? low_bf16(pair.at[0] >> 16U * half) : __builtin_bit_cast(float, pair.at[kIsNarrow ? 0 : half]);
  }

  __forceinline__ static Extra gate_at(const Buffers& buffers, int first_row, int row, int col) {
    constexpr int kOffset = Stage::kWiring.wires[kBiasOrGate].offset, kPitch = kBody.gate.pitch,
                  kRows = kBody.gate.rows;
    if constexpr (Stage::kWiring.wires[kBiasOrGate].buffer < 0)
      return pair_at(block_memory + kOffset, row * kPitch + col);
    return pair_at(buffers.at[kBiasOrGate], 1LL * smaller(first_row + row, kRows - 1) * kPitch + col);
  }

  // Padding stays 0, whatever the activation makes of 0.
  __forceinline__ static float finish(float sum, float extra, int col) {
    constexpr int kCols = kBody.y.cols;
    if constexpr (kHasBias) sum += extra;
    if constexpr (kHasGate) sum *= slope(kActivation, extra);
    if constexpr (!kHasGate && !kRectifies) sum = activate(kActivation, sum);
    return kCols % kPack == 0 || col < kCols ? sum : 0;
  }

  __forceinline__ static void store(int row, int col, float low, float high) {
    constexpr int kOffset = Stage::kWiring.wires[kY].offset, kPitch = kBody.y.pitch;
    char* place = block_memory + kOffset + (row * kPitch + col) * (kIsNarrow ? 2 : 4);
    if constexpr (kIsNarrow) {
      write_as(place, kRectifies ? rectified_pair(low, high) : bf16_pair(low, high));
    } else {
      write_as(place, Vector<float, 2>{{low, high}});
    }
  }
};

template <class Stage>
__forceinline__ void TileProduct::run(const Buffers& buffers, int block) {
  SlabWalk<Stage>::template multiply<0>(buffers, block * Stage::kBody.rows_per_block);
}

__forceinline__ int rows_in_block(int rows, int rows_per_block, int block) {
  return rows % rows_per_block == 0 ? rows_per_block : smaller(rows - block * rows_per_block, rows_per_block);
}

// As words where it can be, since the compiler is slow to join single bytes.
template <int Count>
struct Bytes : Vector<unsigned char, Count> {};
template <int Count>
requires(Count % 4 == 0) struct Bytes<Count> : Vector<unsigned, Count / 4> {
};

// Each thread keeps to one column of 16 bytes, or to a whole row that is shorter.
template <class Stage>
__forceinline__ void CopyTile::run(const Buffers& buffers, int block) {
  constexpr CopyTile kBody = Stage::kBody;
  constexpr int kSize = size_of(kBody.from.type), kRowBytes = pitch_for(kBody.from.cols) * kSize;
  constexpr int kPiece = kRowBytes % 16 == 0 ? 16 : smaller(kRowBytes, 8);
  constexpr int kAcross = kRowBytes / kPiece, kAtOnce = kTileThreads / kAcross;
  static_assert(kAtOnce > 0);
  using Piece = Bytes<kPiece>;
  const int first = block * kBody.rows_per_block, top = threadIdx.x / kAcross;
  const int count = rows_in_block(kBody.from.rows, kBody.rows_per_block, block);
  if (top >= kAtOnce) return;
  const char* from = kBody.from.address(buffers.at[0], first + top, 0) + threadIdx.x % kAcross * kPiece;
  char* to = kBody.to.address(buffers.at[1], first + top, 0) + threadIdx.x % kAcross * kPiece;
#pragma unroll
  for (int row = 0; row < kBody.rows_per_block; row += kAtOnce) {
    if (row + top < count)
      write_as(to + row * kBody.to.pitch * kSize, read_as<Piece>(from + row * kBody.from.pitch * kSize));
  }
}

// Writes a piece of a weight's gradient, from `top` and `left` on, and of the bias's.
template <class Stage, class Product>
__forceinline__ void store_part(const Product& product, const Buffers& buffers, int part, int top, int left) {
  constexpr int kM = Stage::kBody.m, kN = Stage::kBody.n;
  product.for_each_pair([&](int row, int col, int /*i*/, int /*j*/, const float* sums) {
    if (top + row < kM && left + col < kN)
      write_as(buffers.as<float>(2) + (part * kM + top + row) * kN + left + col, Vector<float, 2>{{sums[0], sums[1]}});
  });
  if (Stage::kBody.sums_a == 0 || left > 0) return;
  product.for_each_row_sum([&](int row, float sum) {
    if (top + row < kM) buffers.as<float>(3)[part * kM + top + row] = sum;
  });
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
      fetch_matrix<kChunkRows, kRows, kPanels>(place, buffers.as<char>(0) + 2 * (first * kOwn.m + top), kOwn.m, rows,
                                               smaller(kOwn.m - top, +kRows));
      fetch_matrix<kChunkRows, kCols, kPanels>(place + factor_bytes(kOwn.m),
                                               buffers.as<char>(1) + 2 * (first * kOwn.n + left), kOwn.n, rows,
                                               smaller(kOwn.n - left, +kCols));
    }
    close_copy_group();
  };
#pragma unroll 1
  for (int chunk = 0; chunk < kHeld - 1; ++chunk) fetch(chunk);
  constexpr int kWarpsDown = kRows > 64 ? 8 : 4;
  BlockProduct<kRows, kCols, kWarpsDown, kTileThreads / 32 / kWarpsDown, kBody.sums_a != 0> product;
#pragma unroll 1
  for (int chunk = 0; chunk < kChunks && split * kRun + chunk * kChunkRows < end; ++chunk) {
    await_copies<kHeld - 2, true>();
    fetch(chunk + kHeld - 1);
    const int place = chunk % kHeld * kBody.chunk_bytes();
    product.add(Factor<kRows, kChunkRows, true, kPanels>{place},
                Factor<kCols, kChunkRows, true, kPanels>{place + factor_bytes(kBody.m)});
  }
  store_part<Stage>(product, buffers, split, top, left);
}

template <class Stage>
__forceinline__ void TileGradient::run(const Buffers& buffers, int block) {
  constexpr TileGradient kBody = Stage::kBody;
  constexpr int kDepth = round_up(kBody.rows_per_block, 16);
  constexpr Factor<kBody.m, kDepth, true, kBody.a_pitch> kA{Stage::kWiring.wires[0].offset};
  constexpr Factor<kBody.n, kDepth, true, kBody.b_pitch> kB{Stage::kWiring.wires[1].offset};
  const int rows = rows_in_block(kBody.rows, kBody.rows_per_block, block);
  // Few warps with large shares read shared memory least.
  constexpr int kWarpsDown = ceil_div(kBody.m, 32), kWarpsAcross = ceil_div(kBody.n, 32);
  if (threadIdx.x / 32 >= kWarpsDown * kWarpsAcross) return;
  BlockProduct<kBody.m, kBody.n, kWarpsDown, kWarpsAcross, kBody.sums_a != 0> product;
  product.add(Shortened<decltype(kA)>{kA, rows}, Shortened<decltype(kB)>{kB, rows});
  store_part<Stage>(product, buffers, block, 0, 0);
}

}  // namespace lockstep
