#pragma once

#include <cublasLt.h>

#include <optional>

#include "kernels/cuda/check.hpp"
#include "kernels/matmul/matmul.hpp"

namespace lockstep {

class Cublas {
 public:
  Cublas();
  Kernel prepare(const MatmulProblem& problem) const;
  // With the heuristic's choice of that `rank`, from 0, if it has so many.
  std::optional<Kernel> prepare(const MatmulProblem& problem, int rank) const;

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace lockstep
