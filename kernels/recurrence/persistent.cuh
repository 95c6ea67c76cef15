// The persistent engine: one launch takes a sweep through all its steps. tiling.cuh explains the scheme.
#pragma once

#include "kernels/recurrence/resident_weights.cuh"

namespace lockstep {

template <class Fixed, bool InCluster = Fixed::kBody.in_cluster != 0>
struct LinkFor {
  using Type = ClusterLink<Fixed>;
};

template <class Fixed>
struct LinkFor<Fixed, false> {
  using Type = GridLink<Fixed>;
};

template <class Fixed>
class SweepBlock {
 public:
  __forceinline__ static void run(const Buffers& buffers) {
    constexpr int kZeroed = Fixed::kBody.weights_at(0);
    for (int at = 16 * threadIdx.x; at < kZeroed; at += 16 * kSweepThreads) write_as(sweep_shared + at, Quad{});
    __syncthreads();
    SweepBlock block(buffers);
    if constexpr (kBackward) {
      block.run_backward();
    } else {
      block.run_forward();
    }
    block.finish();
  }

 private:
  static constexpr bool kBackward = Fixed::kBody.sweep.backward != 0;
  static constexpr int kStreams = Fixed::kBody.streams, kUnits = Fixed::kBody.units;
  static constexpr int kBlocks = Fixed::kBody.group_blocks(), kPhases = Fixed::kBody.sweep.cell.phases();
  static constexpr int kElements = Fixed::kBody.elements(), kOwn = Fixed::kBody.elements_per_thread();

  static constexpr Sweep sweep() { return Fixed::kBody.sweep; }

  // A thread's i-th element is one unit of one sequence of each stream. Forward, 8 neighbouring lanes hold 8 units;
  // backward, elements lie in the order in which the product delivers them.
  __forceinline__ static unsigned element(int i) { return i * kSweepThreads + threadIdx.x; }
  __forceinline__ static bool exists(int i) { return (i + 1) * kSweepThreads <= kElements || element(i) < kElements; }
  __forceinline__ static int own_unit(int i) { return (kBackward ? element(i) / 2 : element(i)) % kUnits; }
  __forceinline__ static int own_sequence(int i) {
    return kBackward ? element(i) / (2 * kUnits) * 2 + element(i) % 2 : element(i) / kUnits;
  }
  __forceinline__ static int first_unit() { return blockIdx.x % kBlocks * kUnits; }
  __forceinline__ static int first_sequence() { return blockIdx.x / kBlocks * kStreams * kTileSequences; }
  __forceinline__ static int unit(int i) { return first_unit() + own_unit(i); }
  __forceinline__ static int sequence(int stream, int i) {
    return first_sequence() + stream * kTileSequences + own_sequence(i);
  }

  __forceinline__ explicit SweepBlock(const Buffers& buffers) : buffers_(buffers), link_(buffers) {
    const int* lengths = buffers.as<int>(ForwardSlot::lengths);
    for (int other = threadIdx.x % 32; other < kStreams * kTileSequences; other += 32) {
      if (first_sequence() + other < sweep().batch) longest_ = larger(longest_, lengths[first_sequence() + other]);
    }
    longest_ = __reduce_max_sync(~0U, longest_);
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const bool real = exists(i) && unit(i) < sweep().units && sequence(stream, i) < sweep().batch;
        length_[stream][i] = real ? lengths[sequence(stream, i)] : -1;
        state_[stream][i] = real ? sweep().load_start(buffers, sequence(stream, i), unit(i)) : CellState{};
        fetched_[stream][i] = {};
      }
    }
    first_weights_.load(buffers, first_unit());
    if constexpr (kPhases > 1) second_weights_.load(buffers, first_unit());
  }

  __forceinline__ bool is_real(int stream, int i) const { return length_[stream][i] >= 0; }
  __forceinline__ Moment moment(int stream, int i, int step) const {
    return sweep().moment(sequence(stream, i), length_[stream][i], step);
  }

  // Issued a whole step before its use.
  __forceinline__ void fetch(int stream, int step) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const Moment at = moment(stream, i, step);
      if (at.live && step >= 0) fetched_[stream][i] = sweep().fetch(buffers_, at.row, unit(i));
    }
  }

  template <int Phase>
  __forceinline__ const auto& weights() const {
    if constexpr (Phase == 0) {
      return first_weights_;
    } else {
      return second_weights_;
    }
  }

  template <int Phase>
  __forceinline__ static char* staging(int step, int stream) {
    constexpr int kAt = Fixed::kBody.staging_at(Phase), kBytes = Fixed::kBody.staging_bytes(Phase);
    return sweep_shared + kAt + (step * kStreams + stream) % 2U * kBytes;
  }

  __forceinline__ void run_forward() {
    float bias[kOwn][kMostGates] = {};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll
      for (int g = 0; g < sweep().cell.gates(); ++g)
        bias[i][g] = sweep().bias(buffers_, g, smaller(unit(i), sweep().units - 1));
    }
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      fetch(stream, 0);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) share(stream, 0, i, state_[stream][i].h);
      link_.publish(stream);
    }
#pragma unroll 1
    for (int step = 0; step < longest_; ++step) {
      forward_phase<0>(step, bias);
      if constexpr (kPhases > 1) forward_phase<1>(step, bias);
    }
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) link_.wait(stream, longest_ * kPhases);
  }

  // Sends element i of the next product's vector to the whole group. Elements exist for whole warps.
  __forceinline__ void share(int stream, int exchange, int i, float value) const {
    if (!exists(i)) return;
    const unsigned pair = bf16_pair(value, __shfl_down_sync(~0U, value, 1));
    Quad eight;
#pragma unroll
    for (int j = 0; j < 4; ++j) eight.at[j] = __shfl_sync(~0U, pair, 2 * j, 8);
    link_.send_to_all(stream, exchange, operand_offset(own_sequence(i), unit(i) / 8U * 8), eight);
  }

  template <int Phase>
  __forceinline__ void forward_phase(int step, const float (&bias)[kOwn][kMostGates]) {
    using Weights = ResidentWeights<Fixed, Phase>;
    constexpr int kPitch = Weights::kSplit.partial_pitch();
    const int exchange = step * kPhases + Phase;
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      auto* partials = reinterpret_cast<float*>(staging<Phase>(step, stream));  // [across, sequences, gates * units]
      link_.wait(stream, exchange);
      weights<Phase>().multiply([&](int offset) { return link_.load(stream, exchange, offset); },
                                [&](int tile, const float* sums) {
                                  float* at = partials +
                                              (Weights::sum_part() * kTileSequences + threadIdx.x % 4 * 2) * kPitch +
                                              tile * kTileRows + threadIdx.x % 32 / 4;
#pragma unroll
                                  for (int j = 0; j < 4; ++j) at[j % 2 * kPitch + j / 2 * 8] = sums[j];
                                });
      __syncthreads();

      CellTape tapes[kOwn] = {};
      float fed[kOwn];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const float* own = partials + (exists(i) ? own_sequence(i) * kPitch + own_unit(i) : 0);
        float recurrent[kMostGates];
#pragma unroll
        for (int g = 0; g < kMostGates; ++g) {
          recurrent[g] = bias[i][g];
#pragma unroll
          for (int part = 0; part < Weights::kSplit.across; ++part) {
            if (sweep().cell.is_in(Phase, g))
              recurrent[g] += own[part * kTileSequences * kPitch + (g - Cell::first_gate(Phase)) * kUnits];
          }
        }
        fed[i] = sweep().advance(Phase, moment(stream, i, step).live, fetched_[stream][i], recurrent, state_[stream][i],
                                 tapes[i]);
      }
#pragma unroll
      for (int i = 0; i < kOwn; ++i) share(stream, exchange + 1, i, fed[i]);
      link_.publish(stream);
      if (Phase == kPhases - 1) fetch(stream, step + 1);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        if (is_real(stream, i))
          sweep().save(buffers_, Phase, moment(stream, i, step), unit(i), state_[stream][i].h, tapes[i]);
      }
    }
  }

  __forceinline__ void run_backward() {
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) fetch(stream, longest_ - 1);
#pragma unroll 1
    for (int step = longest_ - 1; step >= 0; --step) {
      if constexpr (kPhases > 1) backward_phase<1>(step);
      backward_phase<0>(step);
    }
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      float products[kOwn];
      receive(stream, longest_ * kPhases - 1, products);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) state_[stream][i].h += products[i];
    }
  }

  __forceinline__ void receive(int stream, int exchange, float (&products)[kOwn]) const {
#pragma unroll
    for (float& product : products) product = 0;
    if (exchange < 0) return;
    link_.wait(stream, exchange);
    link_.sum(stream, exchange, products);
  }

  template <int Phase>
  __forceinline__ void backward_phase(int step) {
    const int exchange = (longest_ - step) * kPhases - 1 - Phase;
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      char* operand = staging<Phase>(step, stream);
      float products[kOwn];
      receive(stream, exchange - 1, products);
      GateGradients gradients[kOwn];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        gradients[i] =
            sweep().retreat(Phase, moment(stream, i, step).live, fetched_[stream][i], products[i], state_[stream][i]);
#pragma unroll
        for (int g = 0; g < sweep().cell.gates_in(Phase); ++g) {
          const auto rounded =
              static_cast<unsigned short>(bf16_pair(gradients[i].recurrent[Cell::first_gate(Phase) + g], 0));
          if (exists(i)) write_as(operand + operand_offset(own_sequence(i), g * kUnits + own_unit(i)), rounded);
        }
      }
      __syncthreads();

      if (Phase == 0) fetch(stream, step - 1);
      weights<Phase>().multiply([&](int offset) { return read_as<Quad>(operand + offset); },
                                [&](int tile, const float* sums) {
                                  const unsigned target = tile * kTileRows + threadIdx.x % 32 / 4 * 2;
                                  const int place = blockIdx.x % kBlocks * kElements + threadIdx.x % 4 * 2 * kUnits +
                                                    target % kUnits * 2;
                                  const Quad data{{__float_as_uint(sums[0]), __float_as_uint(sums[1]),
                                                   __float_as_uint(sums[2]), __float_as_uint(sums[3])}};
                                  if (target < kBlocks * kUnits)
                                    link_.send(stream, exchange, target / kUnits, 4 * place, data);
                                });
      link_.publish(stream);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        if (is_real(stream, i)) sweep().save(buffers_, Phase, moment(stream, i, step).row, unit(i), gradients[i]);
      }
    }
  }

  __forceinline__ void finish() const {
    link_.close();
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        if (!is_real(stream, i)) continue;
        sweep().store_end(buffers_, sequence(stream, i), unit(i), state_[stream][i]);
        sweep().pad(buffers_, sequence(stream, i), unit(i), longest_);
      }
    }
  }

  const Buffers& buffers_;
  typename LinkFor<Fixed>::Type link_;
  ResidentWeights<Fixed, 0> first_weights_;
  ResidentWeights<Fixed, kPhases - 1> second_weights_;
  int longest_ = 0;             // in the whole group
  int length_[kStreams][kOwn];  // -1 for an element past the last unit or sequence
  CellState state_[kStreams][kOwn];
  Fetched fetched_[kStreams][kOwn];
};

template <class Fixed>
__forceinline__ void PersistentSweep::run(const Buffers& buffers) {
  SweepBlock<Fixed>::run(buffers);
}

}  // namespace lockstep
