// A convolution as a matrix product of its unfolded windows, for problems that cuDNN refuses.
#pragma once

#include "kernels/convolution/convolution.hpp"
#include "kernels/matmul/matmul.hpp"

namespace lockstep {

// With patches [output pixels, groups, taps, channels per group], which for a pointwise problem are the image:
// patches, filter -> output; output's gradient, filter -> patches; output's gradient, patches -> filter
MatmulProblem product_of(const ConvolutionProblem& problem);

// Takes the buffers of ConvolutionOperation, and keeps the patches in its scratch memory.
Kernel prepare_unfolded(Device& device, const ConvolutionProblem& problem);

}  // namespace lockstep
