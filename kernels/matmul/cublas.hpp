#pragma once

#include <cublasLt.h>

#include "kernels/cuda/check.hpp"
#include "kernels/matmul/matmul.hpp"

namespace lockstep {

class Cublas {
 public:
  Cublas();
  Kernel prepare(const MatmulProblem& problem) const;

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace lockstep
