// Times the link alone. All of this is collective, and gives every rank the same figures.
#pragma once

#include <span>
#include <vector>

#include "comm/rank.hpp"

namespace lockstep {

// The seconds for all of `collectives`, one after the other.
double time_collectives(const Rank& rank, std::span<const Collective> collectives);

struct SizeTiming {
  size_t bytes = 0;
  double microseconds = 0, bus_gb_per_s = 0;
};

// Sizes grow fourfold from this, each rounded up to what the ranks can share.
constexpr size_t kLeastSweptBytes = 256;
// Up to 256 MiB, or until one is slow.
std::vector<SizeTiming> sweep_sizes(const Rank& rank, Collective::Kind kind);
// From the smallest and the largest all-reduce.
Link fit_link(std::span<const SizeTiming> timings);

}  // namespace lockstep
