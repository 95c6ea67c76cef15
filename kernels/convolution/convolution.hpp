#pragma once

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

// How many examples an engine gets at a time, which keeps each tensor within 32-bit offsets. Refuses if one is too
// many.
int examples_at_once(const ConvolutionProblem& problem);

// If the batch takes several turns, a filter's gradient is a part from each, one after the other.
class ConvolutionRoutine : public Routine {
 public:
  explicit ConvolutionRoutine(const ConvolutionProblem& problem) : problem_(problem) {}

  std::string name() const override;
  OperandNames operand_names() const override;
  Kernel prepare(Device& device) const override;
  const ConvolutionProblem& problem() const { return problem_; }

 private:
  ConvolutionProblem problem_;
};

}  // namespace lockstep
