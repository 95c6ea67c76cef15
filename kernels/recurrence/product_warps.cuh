// The warps of the persistent engine that hold the weights and multiply.
#pragma once

#include "kernels/recurrence/links.cuh"
#include "kernels/recurrence/resident_weights.cuh"

namespace lockstep {

template <class Fixed>
class ProductWarps {
  using Own = Group<Fixed>;

 public:
  __forceinline__ ProductWarps(const Buffers& buffers, const Link<Fixed>& link) : link_(link) {
    first_weights_.load(buffers, Own::first_unit());
    if constexpr (Own::kPhases > 1) second_weights_.load(buffers, Own::first_unit());
  }

  __forceinline__ void run(int longest) const {
#pragma unroll 1
    for (int taken = 0; taken < longest; ++taken) {
      if constexpr (Own::kBackward) {
        if constexpr (Own::kPhases > 1) backward<1>(second_weights_, longest, longest - 1 - taken);
        backward<0>(first_weights_, longest, longest - 1 - taken);
      } else {
        forward<0>(first_weights_, longest, taken);
        if constexpr (Own::kPhases > 1) forward<1>(second_weights_, longest, taken);
      }
    }
    // The last step's vectors are not needed, but they must land before the block ends.
    for (int stream = 0; !Own::kBackward && stream < Own::kStreams; ++stream)
      link_.wait(stream, Own::exchange(longest, longest, 0));
  }

 private:
  // The whole group's vector -> partial sums [across, sequences, gates * units] for the cell warps
  template <int Phase>
  __forceinline__ void forward(const ResidentWeights<Fixed, Phase>& weights, int longest, int step) const {
    using Weights = ResidentWeights<Fixed, Phase>;
    constexpr int kPitch = Weights::kSplit.partial_pitch();
    const int exchange = Own::exchange(longest, step, Phase);
#pragma unroll 1
    for (int stream = 0; stream < Own::kStreams; ++stream) {
      float* partials = reinterpret_cast<float*>(Own::template staging<Phase>(step, stream)) +
                        (Weights::sum_part() * kTileSequences + threadIdx.x % 4 * 2) * kPitch + threadIdx.x % 32 / 4;
      link_.wait(stream, exchange);
      weights.multiply([&](int offset) { return link_.load(stream, exchange, offset); },
                       [&](int tile, const float* sums) {
#pragma unroll
                         for (int j = 0; j < 4; ++j) partials[tile * kTileRows + j % 2 * kPitch + j / 2 * 8] = sums[j];
                       });
      meet_other_role();
    }
  }

  // The cell warps' gradients -> this block's part of every unit's sum, sent to the unit's owner
  template <int Phase>
  __forceinline__ void backward(const ResidentWeights<Fixed, Phase>& weights, int longest, int step) const {
    constexpr unsigned kTargets = Own::kBlocks * Own::kUnits;
    const int exchange = Own::exchange(longest, step, Phase);
#pragma unroll 1
    for (int stream = 0; stream < Own::kStreams; ++stream) {
      const char* operand = Own::template staging<Phase>(step, stream);
      meet_other_role();
      weights.multiply([&](int offset) { return read_as<Quad>(operand + offset); },
                       [&](int tile, const float* sums) {
                         const unsigned target = tile * kTileRows + threadIdx.x % 32 / 4 * 2;
                         const int place = Own::block() * Own::kElements + threadIdx.x % 4 * 2 * Own::kUnits +
                                           target % Own::kUnits * 2;
                         const Quad data{{__float_as_uint(sums[0]), __float_as_uint(sums[1]), __float_as_uint(sums[2]),
                                          __float_as_uint(sums[3])}};
                         if (kTargets % (kRoleWarps * kTileRows) == 0 || target < kTargets)
                           link_.send(stream, exchange, target / Own::kUnits, 4 * place, data);
                       });
      link_.publish(stream);
    }
  }

  const Link<Fixed>& link_;
  ResidentWeights<Fixed, 0> first_weights_;
  ResidentWeights<Fixed, Own::kPhases - 1> second_weights_;
};

}  // namespace lockstep
