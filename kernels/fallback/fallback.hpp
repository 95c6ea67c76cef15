// What runs where a GPU, its driver or a library will not take the kernel that was planned.
#pragma once

#include <functional>
#include <stdexcept>

#include "kernels/core/device.hpp"

namespace lockstep {

// Nothing has run, and the device is still sound.
class KernelRefused : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The kernel that `first` makes or, if that is refused while it is made or loaded, that of `second`, which must take
// the same buffers. The graph stays as it is, so ranks that choose differently still have the same collectives.
// `second` may be called as late as the kernel's load().
Kernel with_fallback(Device& device, const std::function<Kernel()>& first, const std::function<Kernel()>& second);

}  // namespace lockstep
