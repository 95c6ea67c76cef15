// Chooses an engine and its tiling from a model of their cost, so that the same job always runs the same way.
// Costs are in microseconds, fitted to benchmarks/recurrence on an H100 to about 11%.
#include <algorithm>

#include "kernels/core/spec.hpp"
#include "kernels/recurrence/recurrence.hpp"

namespace lockstep {
namespace {

constexpr int kLargestCluster = 16, kLargestPortableCluster = 8;

constexpr int kMostUnitsPerBlock = 128;
constexpr int kMostElementsPerThread = 6;  // over all streams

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

// What one stream's exchange keeps a block busy for.
double exchange_cost(const PersistentSweep& plan) {
  const Sweep& sweep = plan.sweep;
  const double kibibytes = plan.exchange_bytes() / 1024.0;
  if (plan.in_cluster != 0) return plan.group_blocks() == 1 ? 0 : kibibytes * (sweep.backward != 0 ? 0.019 : 0.032);
  // Backward, all blocks' partial sums compete for the cache's bandwidth.
  const double tiles_sent = std::min<double>(plan.groups(), (sweep.batch + 1.0) / (kTileSequences * plan.streams));
  return 0.5 + (sweep.backward != 0 ? 4.2e-4 * kibibytes * plan.group_blocks() * tiles_sent : 0);
}

double cost(const PersistentSweep& plan, const GpuTraits& gpu, int sharers) {
  const int phases = plan.sweep.cell.phases();
  const double product = 0.012 * plan.fragments() + 0.024 * std::max(plan.fragments() - plan.register_fragments, 0);
  const double cell = 0.042 * phases + plan.elements_per_thread() * (0.053 * phases + 0.022 * plan.sweep.cell.gates());
  const double exchange = phases * exchange_cost(plan);
  const double latency = phases * (plan.in_cluster == 0 ? 1.0 : plan.group_blocks() == 1 ? 0 : 0.27);
  // The cell's loads and stores take time from other streams, but not from a lone stream's critical path.
  const double step = std::max(plan.streams * (product + 1.8 * cell + exchange), product + cell + exchange + latency);
  const int waves = plan.in_cluster != 0 ? ceil_div(plan.groups() * sharers, resident_groups(plan, gpu)) : sharers;
  return waves * (plan.sweep.steps * step + 0.67 * plan.fragments());
}

double stepwise_cost(const Sweep& sweep, int sharers) {
  const double launches = sweep.cell.phases() * (sweep.backward != 0 ? 4.7 : 3.9);
  const double gates = 1e-6 * sweep.cell.gates() * sweep.units;
  return sweep.steps * (launches + sharers * gates * (sweep.units * (0.4 + 0.005 * sweep.batch) + 2.5 * sweep.batch));
}

std::optional<PersistentSweep> first_that_pays(const std::vector<PersistentSweep>& plans, const GpuTraits& gpu,
                                               int sharers) {
  if (plans.empty() || cost(plans[0], gpu, sharers) > stepwise_cost(plans[0].sweep, sharers)) return std::nullopt;
  return plans[0];
}

}  // namespace

std::vector<PersistentSweep> persistent_plans(const Sweep& sweep, const GpuTraits& gpu, int sharers) {
  std::vector<PersistentSweep> plans;
  if (gpu.capability != 90 || sweep.type != DType::bf16 || sweep.units == 1) return plans;
  if (int64_t{sweep.wide().rows} * sweep.wide().pitch > kLargestCount) return plans;  // they have 32-bit offsets
  for (int units = 8; units <= kMostUnitsPerBlock; units += 8) {
    if (units > 8 && ceil_div(sweep.units, units) == ceil_div(sweep.units, units - 8)) continue;
    for (int streams = 1; streams <= ceil_div(sweep.batch, kTileSequences); ++streams) {
      PersistentSweep plan{sweep, units, streams, ceil_div(sweep.units, units) <= kLargestCluster ? 1 : 0, 0, 0};
      if (plan.elements_per_thread() * streams > kMostElementsPerThread || (plan.group_blocks() == 1 && streams > 1))
        break;
      share_registers(plan);
      const bool can_start = resident_groups(plan, gpu) >= (plan.in_cluster != 0 ? 1 : plan.groups());
      if (can_start && plan.shared_bytes() <= gpu.shared_bytes()) plans.push_back(plan);
    }
  }
  std::ranges::stable_sort(plans, {}, [&](const PersistentSweep& plan) { return cost(plan, gpu, sharers); });
  return plans;
}

std::optional<PersistentSweep> choose_plan(const Sweep& sweep, const GpuTraits& gpu, int sharers) {
  return first_that_pays(persistent_plans(sweep, gpu, sharers), gpu, sharers);
}

std::optional<PersistentSweep> choose_portable_plan(const Sweep& sweep, const GpuTraits& gpu, int sharers) {
  std::vector<PersistentSweep> plans = persistent_plans(sweep, gpu, sharers);
  // Sweeps that run side by side have their lanes by now, and cooperative grids would have to share one.
  std::erase_if(plans, [&](const PersistentSweep& plan) {
    return plan.in_cluster != 0 ? plan.group_blocks() > kLargestPortableCluster : sharers > 1;
  });
  return first_that_pays(plans, gpu, sharers);
}

}  // namespace lockstep
