#include "layers/ops/image.hpp"

#include "kernels/convolution/convolution.hpp"
#include "kernels/convolution/unfold.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/pool/pool.cuh"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/linear.hpp"

namespace lockstep {
namespace {

Spec output_of(Value image, const Window& window, int64_t channels) {
  return {image.type(), {image.shape()[0], window.height.output(), window.width.output(), channels}};
}

Value unfold(Value image, const Window& window, int groups) {
  Graph& graph = image.graph();
  const Value patches = graph.temporary(output_of(image, window, int64_t{window.taps()} * image.cols()));
  const PatchGeometry geometry{window, image.layout(), patches.layout(), image.cols() / groups};
  graph.add(portable(Unfold{geometry}), {image}, {patches});
  return with_gradient(image, patches,
                       [=, &graph](Value dy) { return graph.compute(portable(Fold{geometry}), {dy}, image.spec()); });
}

Value convolve_with_cudnn(Value image, Value weight, const Window& window, int groups) {
  Graph& graph = image.graph();
  const auto filters = static_cast<int>(weight.shape()[0]);
  const auto pass = [=, &graph](ConvolutionResult result, Value first, Value second, const Spec& spec) {
    const ConvolutionProblem problem{result, window,      static_cast<int>(image.shape()[0]), image.cols(), filters,
                                     groups, image.type()};
    return graph.compute(std::make_shared<ConvolutionOperation>(problem), {first, second}, spec);
  };
  const Value filter = working_copy(weight);
  const Value y = pass(ConvolutionResult::output, image, filter, output_of(image, window, filters));
  graph.define_gradient({image, weight}, {y}, [=](Gradients& gradients) {
    gradients.add(weight, [&] { return pass(ConvolutionResult::filter, image, gradients.of(y), filter.spec()); });
    gradients.add(image, [&] { return pass(ConvolutionResult::image, filter, gradients.of(y), image.spec()); });
  });
  return y;
}

Value pool(Value input, const Window& window, bool takes_max) {
  if (2 * window.height.padding > window.height.kernel || 2 * window.width.padding > window.width.kernel) {
    refuse("padding must be at most half the kernel");
  }
  Graph& graph = input.graph();
  const Value image = cast(input, graph.compute_type());
  const Value y = graph.temporary(output_of(image, window, image.cols()));
  const Spec winners = y.spec().with_type(window.taps() <= 256 ? DType::u8 : DType::i32);
  const PoolGeometry geometry{window, image.layout(), y.layout(), winners.layout(), takes_max ? 1 : 0};
  std::vector outputs{y};
  if (takes_max) outputs.push_back(graph.temporary(winners));
  graph.add(portable(Pool{geometry}), {image}, outputs);
  return with_gradient(image, y, [=, &graph](Value dy) {
    std::vector inputs = outputs;
    inputs[0] = dy;
    return graph.compute(portable(Unpool{geometry}), inputs, image.spec());
  });
}

}  // namespace

Window window_over(Value image, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  const Shape& shape = image.shape();
  if (shape.size() != 4) {
    refuse("it needs images [N, C, H, W], but each example has shape {}", to_text({shape.begin() + 1, shape.end()}));
  }
  const Window window{{static_cast<int>(shape[1]), kernel.height, stride.height, padding.height, dilation.height},
                      {static_cast<int>(shape[2]), kernel.width, stride.width, padding.width, dilation.width}};
  constexpr int kLargest = 1 << 14;
  for (const WindowAxis& axis : {window.height, window.width}) {
    const auto [least, most] = std::minmax({axis.kernel, axis.stride, axis.dilation, axis.padding + 1});
    if (least < 1 || most > kLargest)
      refuse("kernel, stride and dilation must be from 1 to {}, and padding from 0", kLargest);
    if (axis.extent() > axis.input + 2 * axis.padding) {
      refuse("a window of {} x {} does not fit an image of {} x {}; use a smaller kernel or add padding",
             window.height.extent(), window.width.extent(), shape[1], shape[2]);
    }
  }
  return window;
}

// cuDNN wants tensors without padding. Odd channel counts, like most first layers', also run faster unfolded.
Shape filter_shape(Value image, const Window& window, int filters, int groups) {
  if (groups < 1 || image.cols() % groups != 0 || filters % groups != 0) {
    refuse("groups ({}) must divide both the input's {} channels and the output's {}", groups, image.cols(), filters);
  }
  const int64_t channels = image.cols() / groups;
  const bool suits_cudnn = image.graph().options().device == DeviceKind::cuda && image.cols() % kPack == 0 &&
                           filters % kPack == 0 && (channels == 1 || channels % kPack == 0);
  return suits_cudnn ? Shape{filters, window.height.kernel, window.width.kernel, channels}
                     : Shape{filters, window.taps() * channels};
}

Value convolve(Value image, Value weight, Value bias, const Window& window, int groups) {
  if (const Shape wanted = filter_shape(image, window, static_cast<int>(weight.shape()[0]), groups);
      weight.shape() != wanted) {
    refuse("convolve needs a weight of shape {}, not {}", to_text(wanted), to_text(weight.shape()));
  }
  image = cast(image, image.graph().compute_type());
  if (weight.shape().size() == 2) return linear(unfold(image, window, groups), weight, bias, {.groups = groups});
  const Value y = convolve_with_cudnn(image, weight, window, groups);
  return bias ? y + bias : y;
}

Value max_pool(Value image, const Window& window) { return pool(image, window, true); }
Value average_pool(Value image, const Window& window) { return pool(image, window, false); }

}  // namespace lockstep
