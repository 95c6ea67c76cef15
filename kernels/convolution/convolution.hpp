#pragma once

#include <fmt/core.h>

#include <array>

#include "kernels/core/routine.hpp"
#include "kernels/math/layout.cuh"
#include "kernels/math/window.cuh"

namespace lockstep {

// Which of the three tensors is computed. The other two are the inputs, in this order.
enum class ConvolutionResult { image, filter, output };

// image [batch, height, width, channels], filter [filters, height, width, channels / groups], none of them padded
struct ConvolutionProblem {
  ConvolutionResult result = ConvolutionResult::output;
  Window window{};
  int batch = 0, channels = 0, filters = 0, groups = 1;
  DType type = DType::f32;

  double flops() const {
    return 2.0 * batch * window.height.output() * window.width.output() * window.taps() * channels * filters / groups;
  }
  // Whether it is a plain matrix product.
  bool is_pointwise() const {
    const auto& [height, width] = window;
    return window.taps() * height.stride * width.stride * groups == 1 && height.padding + width.padding == 0;
  }
};

class ConvolutionRoutine : public Routine {
 public:
  explicit ConvolutionRoutine(const ConvolutionProblem& problem) : problem_(problem) {}

  std::string name() const override {
    constexpr std::array kNames = {"Convolution input gradient", "Convolution filter gradient", "Convolution"};
    const auto& [height, width] = problem_.window;
    return fmt::format("{} {}x{}x{}", kNames.at(static_cast<size_t>(problem_.result)),
                       problem_.batch * height.output() * width.output(), problem_.filters,
                       problem_.window.taps() * problem_.channels / problem_.groups);
  }
  Kernel prepare(Device& device) const override { return device.prepare(problem_); }
  const ConvolutionProblem& problem() const { return problem_; }

 private:
  ConvolutionProblem problem_;
};

}  // namespace lockstep
