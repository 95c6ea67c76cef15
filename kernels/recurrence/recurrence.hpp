#pragma once

#include <optional>
#include <vector>

#include "kernels/core/routine.hpp"
#include "kernels/recurrence/tiling.cuh"

namespace lockstep {

// A matrix product and an element-wise kernel for each step: any device, precision and size.
Kernel prepare_stepwise(Device& device, const Sweep& sweep);
Kernel prepare_persistent(Device& device, const PersistentSweep& plan);

// The tilings that fit a GPU, the fastest by estimate first. `sharers` sweeps run at the same time.
std::vector<PersistentSweep> persistent_plans(const Sweep& sweep, const GpuTraits& gpu, int sharers);
// The first of those, unless the stepwise engine should be faster.
std::optional<PersistentSweep> choose_plan(const Sweep& sweep, const GpuTraits& gpu, int sharers);
// The same among those that are left where a GPU has refused a cluster of more than 8 blocks.
std::optional<PersistentSweep> choose_portable_plan(const Sweep& sweep, const GpuTraits& gpu, int sharers);

// Its buffers are those of ForwardSlot or BackwardSlot.
class RecurrenceRoutine : public Routine {
 public:
  RecurrenceRoutine(const Sweep& sweep, const std::optional<PersistentSweep>& plan, int sharers)
      : sweep_(sweep), plan_(plan), sharers_(sharers) {}
  std::string name() const override;
  Kernel prepare(Device& device) const override;

 private:
  Sweep sweep_;
  std::optional<PersistentSweep> plan_;
  int sharers_;
};

}  // namespace lockstep
