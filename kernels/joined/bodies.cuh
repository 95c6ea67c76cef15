// Kernels that are made of other kernels' bodies, and the bodies that only occur in them. stages.cuh and
// products.cuh have the GPU's code.
#pragma once

#include "kernels/math/activation.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

constexpr int kTileThreads = 512;
// Products take their factors in slabs of no more elements than kSlab x kSlab.
constexpr int kSlab = 128;

// An odd number of packs, which puts neighbouring rows on different banks.
constexpr int banked_pitch(int cols) { return cols == 1 ? 1 : (ceil_div(cols, kPack) | 1) * kPack; }

// In place of a pitch: a bf16 matrix lies as Hopper's warpgroups read it, in panels of 64 columns whose packs change
// places from row to row. It has zeros up to a multiple of 16, and spare rows for a warpgroup that reads past the last.
constexpr int kPanels = 0;

constexpr int bytes_on_chip(int rows, int cols, int pitch) {
  return 2 * (pitch == kPanels ? round_up(rows, 64) * round_up(cols, 64) : rows * pitch);
}

constexpr unsigned place_on_chip(int rows, int pitch, unsigned row, unsigned pack) {
  if (pitch != kPanels) return 2 * (row * pitch + pack * kPack);
  return pack / 8 * bytes_on_chip(rows, 64, kPanels) + row * 128 + (pack ^ row) % 8 * 16;
}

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
  int pitch_on_chip;

  constexpr int bytes() const { return bytes_on_chip(rows, cols, pitch_on_chip); }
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
  int warpgroups_down;  // a tile, each with 64 of its rows; 0 if warps multiply on their own

  // Four warpgroups side by side multiply faster with 64 columns each than with 32.
  constexpr int slab_width() const {
    return warpgroups_down == 1 && smaller(outputs, inputs) > kSlab ? 2 * kSlab : kSlab;
  }
  constexpr int slab_depth() const { return kSlab * kSlab / slab_width(); }
  constexpr int depth_slabs() const { return ceil_div(inputs, slab_depth()); }
  constexpr int slabs() const { return ceil_div(outputs, slab_width()) * depth_slabs(); }
  constexpr int first_output(int slab) const { return slab / depth_slabs() * slab_width(); }
  constexpr int first_input(int slab) const { return slab % depth_slabs() * slab_depth(); }
  constexpr int width(int slab) const { return smaller(slab_width(), outputs - first_output(slab)); }
  constexpr int depth(int slab) const { return smaller(slab_depth(), inputs - first_input(slab)); }
  constexpr Slab stored(int slab) const {
    const auto part = [&](int top, int left, int rows, int cols) {
      return Slab{top * pitch + left, rows, cols, pitch, warpgroups_down > 0 ? kPanels : banked_pitch(cols)};
    };
    if (has_inputs_in_rows != 0) return part(first_input(slab), first_output(slab), depth(slab), width(slab));
    return part(first_output(slab), first_input(slab), width(slab), depth(slab));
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
  static constexpr int factor_bytes(int cols) { return bytes_on_chip(kChunkRows, smaller(cols, kSlab), kPanels); }
  constexpr int chunk_bytes() const { return factor_bytes(m) + factor_bytes(n); }

  template <class Stage>
  static void run(const Buffers& buffers, int block);
};

// The same for a and b in tiles, with a part for each block. m and n are at most kSlab.
struct TileGradient {
  static constexpr const char* kPart = "TileGradient";
  int rows, m, n, rows_per_block;
  int a_pitch, b_pitch;
  int sums_a;

  template <class Stage>
  static void run(const Buffers& buffers, int block);
};

}  // namespace lockstep
