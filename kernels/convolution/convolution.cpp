#include "kernels/convolution/convolution.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/core/turns.hpp"

namespace lockstep {
namespace {

// One example's image, the filter and one example's output.
std::array<int64_t, 3> elements_of(const ConvolutionProblem& p) {
  const auto& [height, width] = p.window;
  return {int64_t{height.input} * width.input * p.channels,
          int64_t{p.filters} * p.window.taps() * (p.channels / p.groups),
          int64_t{height.output()} * width.output() * p.filters};
}

// From the order of ConvolutionResult to that of the buffers.
template <class List>
List with_result_last(List list, ConvolutionResult result) {
  const auto place = list.begin() + static_cast<int>(result);
  std::rotate(place, place + 1, list.end());
  return list;
}

}  // namespace

int examples_at_once(const ConvolutionProblem& problem) {
  const auto [image, filter, output] = elements_of(problem);
  if (std::max({image, filter, output}) > kLargestCount)
    refuse("a GPU convolves at most {} elements in one image or weight; make the layer smaller", kLargestCount);
  return static_cast<int>(std::min<int64_t>(problem.batch, kLargestCount / std::max(image, output)));
}

std::string ConvolutionRoutine::name() const {
  constexpr std::array kNames = {"Convolution input gradient", "Convolution filter gradient", "Convolution"};
  const auto& [height, width] = problem_.window;
  return fmt::format("{} {}x{}x{}", kNames.at(static_cast<size_t>(problem_.result)),
                     problem_.batch * height.output() * width.output(), problem_.filters,
                     problem_.window.taps() * problem_.channels / problem_.groups);
}

OperandNames ConvolutionRoutine::operand_names() const {
  const auto [first, second, result] = with_result_last(std::array{"image", "filter", "output"}, problem_.result);
  return {{first, second}, {result}};
}

Kernel ConvolutionRoutine::prepare(Device& device) const {
  const int at_once = examples_at_once(problem_);
  const auto [image, filter, output] = elements_of(problem_);
  const int64_t element = size_of(problem_.type);
  const std::vector strides{at_once * image * element,
                            problem_.result == ConvolutionResult::filter ? filter * element : 0,
                            at_once * output * element};
  return in_turns(problem_.batch, at_once, with_result_last(strides, problem_.result), [&](int examples) {
    ConvolutionProblem part = problem_;
    part.batch = examples;
    return device.prepare(part);
  });
}

}  // namespace lockstep
