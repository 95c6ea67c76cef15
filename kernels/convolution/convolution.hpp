#pragma once

#include <array>

#include "kernels/convolution/window.cuh"
#include "kernels/core/operation.hpp"
#include "kernels/math/layout.cuh"

namespace lockstep {

// Which of the three tensors is computed. The other two are the inputs, in this order.
enum class ConvolutionResult { image, filter, output };

// image [batch, height, width, channels], filter [filters, height, width, channels / groups], none of them padded
struct ConvolutionProblem {
  ConvolutionResult result = ConvolutionResult::output;
  Window window{};
  int batch = 0, channels = 0, filters = 0, groups = 1;
  DType type = DType::f32;
};

class ConvolutionOperation : public Operation {
 public:
  explicit ConvolutionOperation(const ConvolutionProblem& problem) : problem_(problem) {}

  std::string name() const override {
    constexpr std::array kNames = {"Convolution input gradient", "Convolution filter gradient", "Convolution"};
    return kNames.at(static_cast<size_t>(problem_.result));
  }
  Kernel prepare(Device& device) const override { return device.prepare(problem_); }

 private:
  ConvolutionProblem problem_;
};

}  // namespace lockstep
