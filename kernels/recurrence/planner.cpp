// Chooses an engine and its tiling from a model of their cost, so that the same job always runs the same way.
// Costs are in clock cycles, fitted to benchmarks/recurrence on an H100.
#include <algorithm>

#include "kernels/recurrence/recurrence.hpp"

namespace lockstep {
namespace {

constexpr int kLargestCluster = 16;
constexpr int kMostSharedBytes = 227 * 1024;
constexpr int kMostUnitsPerBlock = 128;
constexpr int kMostElementsPerThread = kMostStreams;  // over all streams

// Clusters cannot span the chip's partitions, most of which have 16 or 18 multiprocessors.
int resident_groups(const PersistentSweep& plan, const GpuTraits& gpu) {
  const int blocks = plan.group_blocks();
  if (plan.in_cluster == 0 || blocks <= 2) return gpu.multiprocessors / blocks;
  return gpu.multiprocessors / 18 * (16 / blocks) + 8 / blocks;
}

// The cell warps take the registers that their elements need, and weights fill the rest.
void share_registers(PersistentSweep& plan) {
  const bool sums_from_afar = plan.in_cluster == 0 && plan.sweep.backward != 0;
  const int held = plan.elements_per_thread() * ((plan.sweep.backward != 0 ? 20 : 18) + 4 * plan.streams) +
                   (sums_from_afar ? 32 : 0);
  plan.cell_registers = std::min(round_up(44 + held, 8), kRegistersOfBothRoles / 2);
  const int operands = plan.in_cluster == 0 && plan.sweep.backward == 0 ? 72 : 48;
  plan.register_fragments = (kRegistersOfBothRoles - plan.cell_registers - operands) / 8;
}

double cost(const PersistentSweep& plan, const GpuTraits& gpu, int sharers) {
  double step = 0;
  for (int phase = 0; phase < plan.sweep.cell.phases(); ++phase) {
    const WarpSplit split = plan.split(phase);
    const double product =
        250 + std::max(26.0 * split.fragments(), 64.0 * plan.shared_fragments(phase) + split.shared_traffic() / 128.0);
    const double transfer = plan.exchange_bytes() / 32.0;
    const double cell = 150 + 150.0 * plan.elements_per_thread();
    const double far = plan.in_cluster != 0 ? 0 : 1000 + transfer;
    const double latency = plan.in_cluster == 0 ? 1500 : plan.group_blocks() == 1 ? 50 : 300 + transfer;
    step += std::max(plan.streams * (std::max({product, 2 * cell, transfer}) + far), product + cell + far + latency);
  }
  const int waves = plan.in_cluster != 0 ? ceil_div(plan.groups() * sharers, resident_groups(plan, gpu)) : sharers;
  return waves * (plan.sweep.steps * step + 6000 + 400.0 * plan.fragments());
}

double stepwise_cost(const Sweep& sweep) {
  const double weights = 1.0 * sweep.cell.gates() * sweep.units * sweep.units;
  const double product = std::max(weights / 1200, weights * sweep.batch / 150'000);
  const double cell = 1.0 * sweep.batch * sweep.units * (8 * sweep.cell.gates() + 24) / 1500;
  return sweep.steps * (10'000.0 * sweep.cell.phases() + product + cell);
}

}  // namespace

std::vector<PersistentSweep> persistent_plans(const Sweep& sweep, const GpuTraits& gpu, int sharers) {
  std::vector<PersistentSweep> plans;
  if (gpu.capability != 90 || sweep.type != DType::bf16 || sweep.units == 1) return plans;
  for (int units = 8; units <= kMostUnitsPerBlock; units += 8) {
    if (units > 8 && ceil_div(sweep.units, units) == ceil_div(sweep.units, units - 8)) continue;
    for (int streams = 1; streams <= ceil_div(sweep.batch, kTileSequences); ++streams) {
      PersistentSweep plan{sweep, units, streams, ceil_div(sweep.units, units) <= kLargestCluster ? 1 : 0, 0, 0};
      if (plan.elements_per_thread() * streams > kMostElementsPerThread) break;
      share_registers(plan);
      const bool can_start = resident_groups(plan, gpu) >= (plan.in_cluster != 0 ? 1 : plan.groups());
      if (can_start && plan.shared_bytes() <= kMostSharedBytes) plans.push_back(plan);
    }
  }
  std::ranges::stable_sort(plans, {}, [&](const PersistentSweep& plan) { return cost(plan, gpu, sharers); });
  return plans;
}

std::optional<PersistentSweep> choose_plan(const Sweep& sweep, const GpuTraits& gpu, int sharers) {
  const std::vector<PersistentSweep> plans = persistent_plans(sweep, gpu, sharers);
  if (plans.empty() || cost(plans[0], gpu, sharers) > sharers * stepwise_cost(sweep)) return std::nullopt;
  return plans[0];
}

}  // namespace lockstep
