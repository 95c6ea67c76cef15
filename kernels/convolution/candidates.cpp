#include "kernels/convolution/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/convolution/unfolded.hpp"

namespace lockstep {
namespace {

constexpr double kLeastTimedFlops = 4e9;  // a small job starts at once, and has the same bits everywhere
constexpr size_t kMostScratch = size_t{32} << 20U;
constexpr int kTimedProducts = 4;

std::optional<Kernel> as_product(const ConvolutionProblem& p, const Cublas& cublas, int rank) {
  std::optional<Kernel> kernel = cublas.prepare(product_of(p), rank);
  if (!kernel || p.result == ConvolutionResult::output) return kernel;
  kernel->run = [run = kernel->run](Call call) {
    std::swap(call.buffers.at[0], call.buffers.at[1]);  // the output's gradient is the left factor
    run(call);
  };
  return kernel;
}

}  // namespace

std::string tuning_name(const ConvolutionProblem& p, const std::string& gpu) {
  const auto axis = [](const WindowAxis& a) {
    return fmt::format("{} k{} s{} p{} d{}", a.input, a.kernel, a.stride, a.padding, a.dilation);
  };
  return fmt::format("{} {}x({})x({})x{} to {} g{} {} on {}, cuDNN {}, cuBLASLt {}", ConvolutionRoutine(p).name(),
                     p.batch, axis(p.window.height), axis(p.window.width), p.channels, p.filters, p.groups,
                     p.type == DType::bf16 ? "bf16" : "fp32", gpu, cudnnGetVersion(), cublasLtGetVersion());
}

Candidates candidates_for(const ConvolutionProblem& p, const Cudnn& cudnn, const Cublas& cublas) {
  const auto& [height, width] = p.window;
  const size_t element = size_of(p.type);
  std::vector<size_t> bytes{element * p.batch * height.input * width.input * p.channels,
                            element * p.filters * p.window.taps() * (p.channels / p.groups),
                            element * p.batch * height.output() * width.output() * p.filters};
  const auto result = bytes.begin() + static_cast<int>(p.result);
  std::rotate(result, result + 1, bytes.end());
  Candidates candidates{cudnn.engines(p), bytes, std::min(kMostScratch, bytes[0] + bytes[1] + bytes[2]),
                        p.flops() >= kLeastTimedFlops};
  for (int rank = 0; p.is_pointwise() && rank < kTimedProducts; ++rank)
    candidates.makers.emplace_back([p, &cublas, rank] { return as_product(p, cublas, rank); });
  return candidates;
}

}  // namespace lockstep
