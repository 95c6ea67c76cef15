#pragma once

#include <cuda.h>

#include "kernels/core/kernel.hpp"

namespace lockstep {

// What the copy engine needs to read the tensor at `start`.
CUtensorMap encode(const TensorMap& map, void* start);

}  // namespace lockstep
