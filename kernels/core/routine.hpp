#pragma once

#include <optional>
#include <string>

#include "kernels/core/device.hpp"

namespace lockstep {

// What a graph node computes, with all its shapes fixed.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual std::string name() const = 0;
  virtual Kernel prepare(Device& device) const = 0;
  // Whether it must run once before capture. Only for operations whose outputs the step rewrites anyway.
  virtual bool needs_rehearsal() const { return false; }
  // Its kernel body, if each row of the outputs takes the same number of items, which read only that row of any input
  // with as many rows. Such operations can share a kernel.
  virtual std::optional<PortableBody> row_wise_body() const { return std::nullopt; }
};

}  // namespace lockstep
