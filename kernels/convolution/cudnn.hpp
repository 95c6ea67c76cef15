#pragma once

#include <cudnn.h>

#include <optional>

#include "kernels/convolution/convolution.hpp"
#include "kernels/cuda/check.hpp"

namespace lockstep {

class Cudnn {
 public:
  Cudnn();
  // Makers of kernels whose results repeat, the most promising first. An engine may decline.
  std::vector<std::function<std::optional<Kernel>()>> engines(const ConvolutionProblem& problem) const;

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace lockstep
