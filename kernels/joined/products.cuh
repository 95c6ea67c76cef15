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
  // A warp takes 32 columns where the rows leave enough warps for that.
  static constexpr int kWarpsDown = smaller(
      kBody.tile_rows / 16, kTileThreads / 32 / power_of_two_for(ceil_div(kBody.weight.outputs, 32), kSlab / 32));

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
    constexpr int kFirst = kBody.weight.first_output(Turn), kWidth = kBody.weight.width(Turn);
    BlockProduct<kBody.tile_rows, kWidth, kWarpsDown, kTileThreads / 32 / kWarpsDown> product;
    await_copies<kBody.turns[Turn].later_fetches>();
    // Read ahead of the product, which hides the wait for device memory.
    Pair extras[2 * product.kDown][2 * product.kAcross] = {};
    product.for_each_pair([&](int row, int col, int i, int j, const float* /*sums*/) {
      if constexpr (kHasGate) extras[i][j] = gate_at(buffers, first_row, row, kFirst + col);
      if constexpr (kHasBias)
        extras[i][j] = i == 0 ? pair_at<kBody.y.type>(buffers.at[kBiasOrGate], kFirst + col) : extras[0][j];
    });
    add<Turn>(buffers, product);
    product.for_each_pair([&](int row, int col, int i, int j, const float* sums) {
      store(row, kFirst + col, finish(sums[0], extras[i][j].at[0], kFirst + col),
            finish(sums[1], extras[i][j].at[1], kFirst + col + 1));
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
  using Pair = Vector<float, 2>;

  template <DType Type>
  __forceinline__ static Pair pair_at(const void* base, long long element) {
    if constexpr (Type == DType::f32) return read_as<Pair>(static_cast<const float*>(base) + element);
    const auto bits = read_as<unsigned>(static_cast<const char*>(base) + 2 * element);
    return {{low_bf16(bits), low_bf16(bits >> 16U)}};
  }

  __forceinline__ static Pair gate_at(const Buffers& buffers, int first_row, int row, int col) {
    constexpr int kOffset = Stage::kWiring.wires[kBiasOrGate].offset, kPitch = kBody.gate.pitch,
                  kRows = kBody.gate.rows;
    if constexpr (Stage::kWiring.wires[kBiasOrGate].buffer < 0)
      return pair_at<DType::bf16>(block_memory + kOffset, row * kPitch + col);
    return pair_at<DType::bf16>(buffers.at[kBiasOrGate], 1LL * smaller(first_row + row, kRows - 1) * kPitch + col);
  }

  // Padding stays 0, whatever the activation makes of 0.
  __forceinline__ static float finish(float sum, const float& extra, int col) {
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
      write_as(place, Pair{{low, high}});
    }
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
