// Which example a rank takes at which step. The host and the device both ask these functions.
#pragma once

#include "kernels/math/random.cuh"

namespace lockstep {

// A rank's part of every global batch: positions rank * share up to (rank + 1) * share, `slots` at a time.
struct Sharding {
  int examples, batch;
  int rank, share;
  int slots, micro_batches;
  int shuffle;
  unsigned seed;

  // `most_at_once` of 0 takes the whole share at once.
  static constexpr Sharding of(int examples, int batch, int rank, int ranks, int most_at_once, bool shuffle,
                               unsigned seed) {
    const int global = smaller(batch, examples);
    const int share = ceil_div(global, ranks);
    const int micro_batches = most_at_once > 0 ? ceil_div(share, most_at_once) : 1;
    return {examples, global, rank, share, ceil_div(share, micro_batches), micro_batches, shuffle ? 1 : 0, seed};
  }

  constexpr int steps_per_epoch() const { return (examples - 1) / batch + 1; }

  // The last batch of an epoch may be short.
  constexpr int batch_size(int step) const { return smaller(batch, examples - step % steps_per_epoch() * batch); }
};

// Lives in device memory, so that a captured graph sees it move.
struct Cursor {
  Sharding sharding;
  int step = 0;
  int micro_batch = 0;

  // A slot's place in the global batch: the same for an example on any number of ranks.
  constexpr int position(int slot) const {
    return sharding.rank * sharding.share + micro_batch * sharding.slots + slot;
  }

  constexpr bool is_filled(int slot) const {
    return micro_batch * sharding.slots + slot < sharding.share && position(slot) < sharding.batch_size(step);
  }

  // They come first.
  constexpr int filled_slots() const {
    const int left = smaller(sharding.share - micro_batch * sharding.slots, sharding.batch_size(step) - position(0));
    return larger(0, smaller(left, sharding.slots));
  }

  constexpr int epoch() const { return step / sharding.steps_per_epoch(); }
  constexpr int place_in_epoch(int slot) const {
    return step % sharding.steps_per_epoch() * sharding.batch + position(slot);
  }

  // The example in a filled slot.
  LOCKSTEP_INLINE int example(int slot) const {
    if (sharding.shuffle == 0) return place_in_epoch(slot);
    return permuted(place_in_epoch(slot), sharding.examples, sharding.seed, epoch());
  }

  // Which of `depth` staging areas holds this micro-batch.
  constexpr int stage(int depth) const { return (step % depth * sharding.micro_batches + micro_batch) % depth; }

  constexpr void advance() {
    if (++micro_batch < sharding.micro_batches) return;
    micro_batch = 0;
    ++step;
  }
};

}  // namespace lockstep
