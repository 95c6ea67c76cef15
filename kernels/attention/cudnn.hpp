#pragma once

#include <cudnn.h>

#include <array>
#include <map>

#include "kernels/attention/attention.hpp"
#include "kernels/cuda/check.hpp"

namespace lockstep {

class CudnnAttention {
 public:
  CudnnAttention();
  Kernel prepare(const AttentionProblem& problem);

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<std::array<int, 6>, Kernel> prepared_;  // cuDNN compiles each for about a second, and layers repeat
};

}  // namespace lockstep
