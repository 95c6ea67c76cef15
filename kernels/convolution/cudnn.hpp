#pragma once

#include <cudnn.h>

#include "kernels/convolution/convolution.hpp"
#include "kernels/cuda/check.hpp"

namespace lockstep {

class Cudnn {
 public:
  Cudnn();
  Kernel prepare(const ConvolutionProblem& problem) const;

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace lockstep
