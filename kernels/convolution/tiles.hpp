#pragma once

#include <optional>

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/tiles.cuh"

namespace lockstep {

// Nothing unless this GPU can run the problem in tiles, and at a good pace.
std::optional<Tiles> tiles_for(const ConvolutionProblem& problem, const GpuTraits& gpu);

// `body` is the source of one of the kernels that take `tiles`.
std::shared_ptr<const Routine> tiled_routine(const Tiles& tiles, KernelSource body);

}  // namespace lockstep
