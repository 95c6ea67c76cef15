// How the persistent engine spreads a sweep over a GPU. The host plans with these figures; the kernels use them.
//
// A group of blocks holds the whole recurrent weight on chip, each block the gates of `units` units, and takes
// `streams` tiles of 8 sequences through all steps. Half of a block's warps multiply and the other half
// apply the cell, so one stream's product, another's cells and a third's exchange overlap.
//
// Forward, blocks all-gather the new state. Backward, each multiplies its own gates' gradients, and they
// reduce-scatter the float32 results, which moves less than gathering the gates would.
#pragma once

#include "kernels/recurrence/sweep.cuh"

namespace lockstep {

constexpr int kRoleWarps = 8, kRoleThreads = 32 * kRoleWarps, kSweepThreads = 2 * kRoleThreads;
constexpr int kRegistersOfBothRoles = 256;

constexpr int kTileSequences = 8;  // N of the matrix instruction
constexpr int kTileRows = 16;      // its M
constexpr int kChunk = 32;         // twice its K: 16 bytes for each lane
constexpr int kChunkBytes = kChunk * kTileSequences * 2;
constexpr int kFragmentBytes = 32;  // a thread's part of a tile's chunk of weights

// One block's product in one phase, split over its warps.
struct WarpSplit {
  int all_tiles, all_chunks;
  int across;  // the warps that share a tile, each with a part of the sum

  constexpr int down() const { return kRoleWarps / across; }
  constexpr int tiles() const { return ceil_div(all_tiles, down()); }
  constexpr int chunks() const { return ceil_div(all_chunks, across); }
  constexpr int fragments() const { return tiles() * chunks(); }
  // In floats; the 4 spreads a warp's stores over the banks.
  constexpr int partial_pitch() const { return tiles() * down() * kTileRows + 4; }
  constexpr int partial_floats() const { return across * kTileSequences * partial_pitch(); }
  constexpr int shared_traffic() const { return kRoleWarps * chunks() * kChunkBytes + 8 * partial_floats(); }
};

struct PersistentSweep {
  static constexpr const char* kName = "PersistentSweep";
  static constexpr const char* kHeader = "kernels/recurrence/persistent.cuh";
  static constexpr int kCounterBytes = 128;
  Sweep sweep;
  int units;  // per block, a multiple of 8
  int streams;
  int in_cluster;  // whether a group is a cluster, talking through shared memory, or talks through global memory
  int cell_registers, register_fragments;

  constexpr int group_blocks() const { return ceil_div(sweep.units, units); }
  constexpr int groups() const { return ceil_div(sweep.batch, streams * kTileSequences); }
  constexpr int elements() const { return units * kTileSequences; }
  constexpr int elements_per_thread() const { return ceil_div(elements(), kRoleThreads); }

  constexpr WarpSplit split(int phase) const {
    const int own = sweep.cell.gates_in(phase) * units;
    const int all = group_blocks() * units;
    if (sweep.backward != 0) return {ceil_div(all, kTileRows), ceil_div(own, kChunk), 1};
    const auto cost = [&](const WarpSplit& s) {
      return 32 * s.fragments() + s.shared_traffic() / 128 + (in_cluster != 0 ? 0 : 64 * s.chunks());
    };
    WarpSplit best{ceil_div(own, kTileRows), ceil_div(all, kChunk), 1};
    for (WarpSplit other = best; other.across <= kRoleWarps; other.across *= 2) {
      if (cost(other) < cost(best)) best = other;
    }
    return best;
  }

  constexpr int fragments() const {
    return split(0).fragments() + (sweep.cell.phases() > 1 ? split(1).fragments() : 0);
  }

  // Weights that do not fit the registers live in shared memory.
  constexpr int shared_fragments(int phase) const {
    const int all = larger(fragments() - register_fragments, 0);
    const int first = all * split(0).fragments() / fragments();
    return phase == 0 ? first : all - first;
  }

  // What a block receives in one exchange of one stream, and the room that takes.
  constexpr int exchange_bytes() const { return group_blocks() * elements() * (sweep.backward != 0 ? 4 : 2); }
  constexpr int mailbox_bytes() const { return round_up(exchange_bytes(), kChunkBytes); }

  // Forward, the warps' partial sums. Backward, the block's own gradients, as the product's operand.
  constexpr int staging_bytes(int phase) const {
    if (phase >= sweep.cell.phases()) return 0;
    return sweep.backward != 0 ? split(phase).all_chunks * kChunkBytes : split(phase).partial_floats() * 4;
  }

  // Shared memory, in this order: barriers, mailboxes (or room to sum those in global memory), staging, weights.
  // Mailboxes and staging are doubled, so that a fast thread never overwrites what a slow one reads.
  static constexpr int mailboxes_at() { return 128; }
  constexpr int staging_at(int phase) const {
    const int mailboxes = in_cluster != 0 ? 2 * streams * mailbox_bytes() : kRoleThreads * 16;
    return mailboxes_at() + mailboxes + 2 * ((phase > 0 ? staging_bytes(0) : 0) + (phase > 1 ? staging_bytes(1) : 0));
  }
  constexpr int weights_at(int phase) const {
    return staging_at(2) + (phase > 0 ? shared_fragments(0) * kFragmentBytes * kRoleThreads : 0);
  }
  constexpr int shared_bytes() const { return weights_at(1) + shared_fragments(1) * kFragmentBytes * kRoleThreads; }

  // Scratch memory, without clusters: a counter for each stream, then the mailboxes.
  constexpr long long counter_bytes() const { return 1LL * groups() * streams * kCounterBytes; }
  constexpr int mailboxes_per_group() const { return sweep.backward != 0 ? group_blocks() : 1; }
  constexpr long long scratch_bytes() const {
    return in_cluster != 0 ? 0 : counter_bytes() + 2LL * groups() * streams * mailboxes_per_group() * mailbox_bytes();
  }

  template <class Fixed>
  static void run(const Buffers& buffers);
};

}  // namespace lockstep
