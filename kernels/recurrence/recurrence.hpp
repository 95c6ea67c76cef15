#pragma once

#include <optional>
#include <vector>

#include "kernels/core/operation.hpp"
#include "kernels/recurrence/tiling.cuh"

namespace lockstep {

// A matrix product and an element-wise kernel for each step: any device, precision and size.
Kernel prepare_stepwise(Device& device, const Sweep& sweep);
Kernel prepare_persistent(Device& device, const PersistentSweep& plan);

// The tilings that fit a GPU, the fastest by estimate first. `sharers` sweeps run at the same time.
std::vector<PersistentSweep> persistent_plans(const Sweep& sweep, const GpuTraits& gpu, int sharers);
// The first of those, unless the stepwise engine should be faster.
std::optional<PersistentSweep> choose_plan(const Sweep& sweep, const GpuTraits& gpu, int sharers);

// Its buffers are those of ForwardSlot or BackwardSlot.
class RecurrenceOperation : public Operation {
 public:
  RecurrenceOperation(const Sweep& sweep, const std::optional<PersistentSweep>& plan) : sweep_(sweep), plan_(plan) {}
  std::string name() const override;
  Kernel prepare(Device& device) const override {
    return plan_ ? prepare_persistent(device, *plan_) : prepare_stepwise(device, sweep_);
  }

 private:
  Sweep sweep_;
  std::optional<PersistentSweep> plan_;
};

}  // namespace lockstep
