#pragma once

#include "kernels/convolution/cudnn.hpp"
#include "kernels/cuda/tuner.hpp"
#include "kernels/matmul/cublas.hpp"

namespace lockstep {

// Names a problem together with the GPU and the libraries' versions.
std::string tuning_name(const ConvolutionProblem& problem, const std::string& gpu);

// cuDNN's best engines and, for a convolution that is a plain matrix product, cuBLASLt's best algorithms.
Candidates candidates_for(const ConvolutionProblem& problem, const Cudnn& cudnn, const Cublas& cublas);

}  // namespace lockstep
