// Kernels that are made of other kernels' bodies, and the bodies that only occur in them. stages.cuh and
// products.cuh have the GPU's code.
#pragma once

#include "kernels/math/activation.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

constexpr int kTileThreads = 512;
// Products take their factors in slabs of up to this many rows and columns.
constexpr int kSlab = 128;

// An odd number of packs, which puts neighbouring rows on different banks.
constexpr int banked_pitch(int cols) { return cols == 1 ? 1 : (ceil_div(cols, kPack) | 1) * kPack; }

// How one body is joined to the kernel that holds it.
struct Wiring {
  static constexpr int kMostBuffers = 12;
  struct Wire {
    int buffer;             // of the kernel, or -1 for a tile in the block's memory
    int offset, row_bytes;  // of that tile
  };

  int count;
  Wire wires[kMostBuffers];
  int first_block, blocks;  // that run it
  int items_per_block;
  int first_warp;   // small bodies in a row start on different warps, and so run at once
  int meets_first;  // whether it reads what the bodies just before it wrote
};

// Each block takes `rows_per_block` rows through all stages in turn.
template <class... Stages>
struct RowTiles {
  static constexpr const char* kName = "RowTiles";
  static constexpr const char* kHeader = "kernels/joined/stages.cuh";
  int rows_per_block;

  template <class Fixed>
  static void run(const Buffers& buffers);
};

// Each stage has blocks of its own.
template <class... Stages>
struct SideBySide {
  static constexpr const char* kName = "SideBySide";
  static constexpr const char* kHeader = "kernels/joined/stages.cuh";
  int unused;

  template <class Fixed>
  static void run(const Buffers& buffers);
};

// Part of a bf16 matrix, from the element `corner` on.
struct Slab {
  int corner, rows, cols, pitch;

  constexpr int bytes_on_chip() const { return 2 * rows * banked_pitch(cols); }
  bool operator==(const Slab&) const = default;
};

// weight -> nothing. Starts to copy a slab, unless that has no rows, to `place` in the block's memory.
struct SlabFetch {
  static constexpr const char* kPart = "SlabFetch";
  int buffer;
  Slab slab;
  int place;

  template <class Stage>
  static void run(const Buffers& buffers, int block);
};

// A product waits for the slab at `place`, starts `fetch`, and multiplies.
struct SlabTurn {
  int place;
  int later_fetches;  // that may still be under way
  SlabFetch fetch;
};

// A bf16 weight matrix that takes `inputs` columns to `outputs`, both multiples of 8.
struct SlabbedWeight {
  int outputs, inputs, pitch;
  int has_inputs_in_rows;

  constexpr int depth_slabs() const { return ceil_div(inputs, kSlab); }
  constexpr int slabs() const { return ceil_div(outputs, kSlab) * depth_slabs(); }
  constexpr int first_output(int slab) const { return slab / depth_slabs() * kSlab; }
  constexpr int first_input(int slab) const { return slab % depth_slabs() * kSlab; }
  constexpr int width(int slab) const { return smaller(kSlab, outputs - first_output(slab)); }
  constexpr int depth(int slab) const { return smaller(kSlab, inputs - first_input(slab)); }
  constexpr Slab stored(int slab) const {
    if (has_inputs_in_rows != 0)
      return {first_input(slab) * pitch + first_output(slab), depth(slab), width(slab), pitch};
    return {first_output(slab) * pitch + first_input(slab), width(slab), depth(slab), pitch};
  }
};

// x (a tile), bias or gate (if any) -> y (a tile); then the weights that its turns fetch from
// y = activation(x weight + bias), or on the way back x weight times the activation's slope at the gate.
struct TileProduct {
  static constexpr const char* kPart = "TileProduct";
  static constexpr int kMostSlabs = 8;
  SlabbedWeight weight;
  int tile_rows;  // a power of two from 16 to 256
  int x_pitch;
  Layout y, gate;
  Activation activation;
  int has_bias, has_gate;
  int rows_per_block;
  SlabTurn turns[kMostSlabs];

  template <class Stage>
  static void run(const Buffers& buffers, int block);
};

// from -> to, of which one is a tile
struct CopyTile {
  static constexpr const char* kPart = "CopyTile";
  Layout from, to;
  int rows_per_block;

  template <class Stage>
  static void run(const Buffers& buffers, int block);
};

// a [rows, m], b [rows, n] -> parts [splits, m * n] in float32, whose sum is a^T b; if wanted, also parts
// [splits, m] of the sum of a's rows
struct SplitProduct {
  static constexpr const char* kPart = "SplitProduct";
  static constexpr int kChunkRows = 64;
  int rows, m, n, splits;
  int chunks_held;  // in the block's memory: one in use, the others under way
  int sums_a;

  constexpr int tiles() const { return ceil_div(m, kSlab) * ceil_div(n, kSlab); }
  static constexpr int factor_bytes(int cols) { return 2 * kChunkRows * banked_pitch(smaller(cols, kSlab)); }
  constexpr int chunk_bytes() const { return factor_bytes(m) + factor_bytes(n); }

  template <class Stage>
  static void run(const Buffers& buffers, int block);
};

}  // namespace lockstep
