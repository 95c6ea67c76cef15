#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/core/kernel.hpp"

namespace lockstep {

// Takes a batch `at_once` examples at a time, for an engine that cannot take it whole. `prepare` makes the kernel for a
// number of examples, and from turn to turn each buffer moves on by its stride in bytes.
Kernel in_turns(int batch, int at_once, std::vector<int64_t> strides, const std::function<Kernel(int)>& prepare);

}  // namespace lockstep
