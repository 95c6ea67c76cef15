// The warps of the persistent engine that hold the states, apply the cell, and read and write global memory.
#pragma once

#include "kernels/math/own_packs.cuh"
#include "kernels/recurrence/links.cuh"

namespace lockstep {

template <class Fixed>
class CellWarps {
  using Own = Group<Fixed>;
  static constexpr int kStreams = Own::kStreams, kUnits = Own::kUnits, kPhases = Own::kPhases;
  static constexpr int kHeld = Fixed::kBody.elements_per_thread();
  static constexpr int kDirection = Own::kBackward ? -1 : 1;
  static constexpr int kStepsPrefetched = 3;

 public:
  __forceinline__ CellWarps(const Buffers& buffers, const Link<Fixed>& link) : buffers_(buffers), link_(link) {
    for_each_element([&](int stream, int i) {
      const bool real = exists(i) && unit(i) < sweep().units && sequence(stream, i) < sweep().batch;
      length_[stream][i] = real ? sweep().length(buffers, sequence(stream, i)) : -1;
      state_[stream][i] = real ? sweep().load_start(buffers, sequence(stream, i), unit(i)) : CellState{};
    });
  }

  __forceinline__ void run(int longest) {
    if constexpr (Own::kBackward) {
      run_backward(longest);
    } else {
      run_forward(longest);
    }
    for_each_element([&](int stream, int i) {
      if (!is_real(stream, i)) return;
      sweep().store_end(buffers_, sequence(stream, i), unit(i), state_[stream][i]);
      sweep().pad_steps(buffers_, sequence(stream, i), unit(i), longest);
      sweep().pad_columns(buffers_, sequence(stream, i), unit(i));
    });
  }

 private:
  static constexpr Sweep sweep() { return Fixed::kBody.sweep; }

  // A thread's i-th element is one unit of one sequence of each stream. Forward, 8 neighbouring lanes hold 8 units;
  // backward, elements lie in the order in which the product delivers them. They exist for whole warps.
  __forceinline__ static unsigned element(int i) { return i * kRoleThreads + role_thread(); }
  __forceinline__ static bool exists(int i) {
    return (i + 1) * kRoleThreads <= Own::kElements || element(i) < Own::kElements;
  }
  __forceinline__ static unsigned own_unit(int i) { return (Own::kBackward ? element(i) / 2 : element(i)) % kUnits; }
  __forceinline__ static unsigned own_sequence(int i) {
    return Own::kBackward ? element(i) / (2 * kUnits) * 2 + element(i) % 2 : element(i) / kUnits;
  }
  __forceinline__ static int unit(int i) { return Own::first_unit() + own_unit(i); }
  __forceinline__ static int sequence(int stream, int i) {
    return Own::first_sequence() + stream * kTileSequences + own_sequence(i);
  }

  __forceinline__ bool is_real(int stream, int i) const { return length_[stream][i] >= 0; }
  __forceinline__ Moment moment(int stream, int i, int step) const {
    return sweep().moment(sequence(stream, i), length_[stream][i], step);
  }

  template <class Visit>
  __forceinline__ static void for_each_element(Visit visit) {
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) visit(stream, i);
    }
  }

  __forceinline__ void fetch(int stream, int step) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const Moment at = moment(stream, i, step);
      if (at.live && step >= 0) sweep().template fetch<1>(buffers_, at.row, unit(i), &fetched_[i]);
    }
  }

  // Hands over this turn's inputs and loads the next one's. A warp can only wait for all of its loads together, so
  // later steps are just drawn into the cache.
  template <int Phase>
  __forceinline__ void take_inputs(int stream, int step, Fetched (&inputs)[kHeld]) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) inputs[i] = fetched_[i];
    const bool ends_step = stream == kStreams - 1 && Phase == (Own::kBackward ? 0 : kPhases - 1);
    fetch((stream + 1) % kStreams, ends_step ? step + kDirection : step);
    if (Phase > 0) return;
    const int later = step + kStepsPrefetched * kDirection;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const Moment at = moment(stream, i, later);
      const void* address = sweep().fetched_address(buffers_, own_unit(i) % 8, at.row, unit(i));
      if (at.live && later >= 0) prefetch(address);
    }
  }

  __forceinline__ void run_forward(int longest) {
    float bias[kHeld][kMostGates] = {};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
#pragma unroll
      for (int g = 0; g < sweep().cell.gates(); ++g)
        bias[i][g] = sweep().bias(buffers_, g, smaller(unit(i), sweep().units - 1));
    }
    fetch(0, 0);
    for_each_element([&](int stream, int i) {
      share(stream, 0, i, state_[stream][i].h);
      if (i == kHeld - 1) link_.publish(stream);
    });
#pragma unroll 1
    for (int step = 0; step < longest; ++step) {
      forward<0>(longest, step, bias);
      if constexpr (kPhases > 1) forward<1>(longest, step, bias);
    }
  }

  // Sends element i of the next product's vector to the whole group.
  __forceinline__ void share(int stream, int exchange, int i, float value) const {
    if (!exists(i)) return;
    const unsigned pair = bf16_pair(value, __shfl_down_sync(~0U, value, 1));
    Quad eight;
#pragma unroll
    for (int j = 0; j < 4; ++j) eight.at[j] = __shfl_sync(~0U, pair, 2 * j, 8);
    link_.send_to_all(stream, exchange, operand_offset(own_sequence(i), unit(i) / 8U * 8), eight);
  }

  template <int Phase>
  __forceinline__ void forward(int longest, int step, const float (&bias)[kHeld][kMostGates]) {
    constexpr WarpSplit kSplit = Fixed::kBody.split(Phase);
    constexpr int kPitch = kSplit.partial_pitch();
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      const auto* partials = reinterpret_cast<const float*>(Own::template staging<Phase>(step, stream));
      Fetched inputs[kHeld];
      take_inputs<Phase>(stream, step, inputs);
      meet_other_role();
      CellTape tapes[kHeld] = {};
      float fed[kHeld];
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        float recurrent[kMostGates];
#pragma unroll
        for (int g = 0; g < kMostGates; ++g) {
          recurrent[g] = bias[i][g];
          if (!sweep().cell.is_in(Phase, g) || !exists(i)) continue;
          const float* first =
              partials + own_sequence(i) * kPitch + (g - Cell::first_gate(Phase)) * kUnits + own_unit(i);
#pragma unroll
          for (int part = 0; part < kSplit.across; ++part) recurrent[g] += first[part * kTileSequences * kPitch];
        }
        fed[i] =
            sweep().advance(Phase, moment(stream, i, step).live, inputs[i], recurrent, state_[stream][i], tapes[i]);
      }
#pragma unroll
      for (int i = 0; i < kHeld; ++i) share(stream, Own::exchange(longest, step, Phase) + 1, i, fed[i]);
      link_.publish(stream);
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (is_real(stream, i))
          sweep().template save<1>(buffers_, Phase, moment(stream, i, step), unit(i), &state_[stream][i], &tapes[i]);
      }
    }
  }

  __forceinline__ void run_backward(int longest) {
    fetch(0, longest - 1);
#pragma unroll 1
    for (int step = longest - 1; step >= 0; --step) {
      if constexpr (kPhases > 1) backward<1>(longest, step);
      backward<0>(longest, step);
    }
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      float products[kHeld];
      receive(stream, Own::exchange(longest, 0, 0), products);
      link_.end_sum();
#pragma unroll
      for (int i = 0; i < kHeld; ++i) state_[stream][i].h += products[i];
    }
  }

  __forceinline__ void receive(int stream, int exchange, float (&products)[kHeld]) const {
#pragma unroll
    for (float& product : products) product = 0;
    if (exchange < 0) return;
    link_.wait(stream, exchange);
    link_.sum(stream, exchange, products);
  }

  template <int Phase>
  __forceinline__ void backward(int longest, int step) {
#pragma unroll
    for (int stream = 0; stream < kStreams; ++stream) {
      char* operand = Own::template staging<Phase>(step, stream);
      Fetched inputs[kHeld];
      take_inputs<Phase>(stream, step, inputs);
      float products[kHeld];
      receive(stream, Own::exchange(longest, step, Phase) - 1, products);
      GateGradients gradients[kHeld];
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        gradients[i] = sweep().retreat(Phase, moment(stream, i, step).live, inputs[i], products[i], state_[stream][i]);
#pragma unroll
        for (int g = 0; g < sweep().cell.gates_in(Phase); ++g) {
          const auto rounded =
              static_cast<unsigned short>(bf16_pair(gradients[i].recurrent[Cell::first_gate(Phase) + g], 0));
          if (exists(i)) write_as(operand + operand_offset(own_sequence(i), g * kUnits + own_unit(i)), rounded);
        }
      }
      meet_other_role();
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (is_real(stream, i))
          sweep().template save<1>(buffers_, Phase, moment(stream, i, step).row, unit(i), &gradients[i]);
      }
    }
  }

  const Buffers& buffers_;
  const Link<Fixed>& link_;
  int length_[kStreams][kHeld];  // -1 for an element past the last unit or sequence
  CellState state_[kStreams][kHeld];
  Fetched fetched_[kHeld] = {};
};

}  // namespace lockstep
