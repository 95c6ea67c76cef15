#pragma once

#include <string>

#include "kernels/core/device.hpp"

namespace lockstep {

// What a graph node computes, with all its shapes fixed.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual std::string name() const = 0;
  virtual Kernel prepare(Device& device) const = 0;
  // Whether it must run once before capture. Only for operations whose outputs the step rewrites anyway.
  virtual bool needs_rehearsal() const { return false; }
};

}  // namespace lockstep
