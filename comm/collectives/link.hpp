// What a collective is, and how long a link takes for it.
#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "kernels/math/layout.cuh"

namespace lockstep {

// Each block of a GPU's collective takes a whole multiprocessor. NCCL is held to this many.
constexpr int kLinkMultiprocessors = 16;

// Works in place on `count` elements. For the last two kinds these are one equal part per rank, in rank order.
struct Collective {
  enum class Kind { all_reduce, reduce_scatter, all_gather };
  Kind kind = Kind::all_reduce;
  size_t count = 0;
  DType type = DType::f32;  // sums are of f32 or bf16

  size_t bytes() const { return count * size_of(type); }
  // What one rank sends, as nccl-tests counts it.
  double bus_bytes(int ranks) const {
    return static_cast<double>(bytes()) * (kind == Kind::all_reduce ? 2 : 1) * (ranks - 1) / ranks;
  }
  std::string name() const {
    constexpr std::array kNames{"AllReduce ", "ReduceScatter ", "AllGather "};
    return kNames.at(static_cast<size_t>(kind)) + std::to_string(count) + (type == DType::bf16 ? " bf16" : "");
  }
};

struct Link {
  double latency_us = 0;  // of a small all-reduce
  double gb_per_s = 0;    // bus bandwidth of a large one

  double latency() const { return 1e-6 * latency_us; }
  double seconds(const Collective& collective, int ranks) const {
    return latency() + 1e-9 * collective.bus_bytes(ranks) / gb_per_s;
  }
};

// Stated figures: 8 H100s on NVSwitch; a 400 Gb/s port; a 10 Gb/s port; CPU ranks on one host; PCIe 4.0 x16.
constexpr Link kNvLink{25, 400}, kInfiniBand{40, 45}, kEthernet{100, 1.2}, kSharedMemory{50, 4}, kPcie{30, 20};
inline constexpr std::array kLinks{kNvLink, kInfiniBand, kEthernet, kSharedMemory, kPcie};
inline constexpr std::array kLinkNames{"nvlink", "infiniband", "ethernet", "shared_memory", "pcie"};

}  // namespace lockstep
