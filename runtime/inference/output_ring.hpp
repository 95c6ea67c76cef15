#pragma once

#include <memory>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Brings the float32 outputs of batches to the host through pinned slots, so that the device can run ahead.
class OutputRing {
 public:
  OutputRing(Device& device, size_t slots) : device_(device), in_slot_(slots) {}

  // Has a graph leave `values` where copy_out() finds them. For each width of the batch in turn, the widest first.
  void tap(Buffer values);
  const Spec& widest() const { return batches_[0]; }

  // After a launch of the program for that width. `slot` must be free.
  void copy_out(size_t slot, size_t width_index = 0);
  // Once that copy is done: frees the slot, and appends its rows without their padding. Zeros fill each example up to
  // the widest. Does nothing for a free slot.
  void take(size_t slot, std::vector<float>& outputs);

 private:
  Device& device_;
  std::vector<Spec> batches_;
  std::shared_ptr<Region> output_ = make_region(0);
  Region ring_{0, MemoryKind::host};
  std::vector<const Spec*> in_slot_;
};

}  // namespace lockstep
