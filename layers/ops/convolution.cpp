#include "kernels/convolution/convolution.hpp"

#include "kernels/convolution/bands.cuh"
#include "kernels/convolution/padded_filter.cuh"
#include "kernels/convolution/unfold.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/pool/pool.cuh"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/window.hpp"

namespace lockstep {
namespace {

Value unfold(Value image, const Window& window, int groups) {
  Graph& graph = image.graph();
  const Value patches = graph.temporary(output_of(image, window, int64_t{window.taps()} * image.cols()));
  const PatchGeometry geometry{window, image.layout(), patches.layout(), image.cols() / groups};
  graph.add(portable(Unfold{geometry}), {image}, {patches});
  return with_gradient(image, patches,
                       [=, &graph](Value dy) { return graph.compute(portable(Fold{geometry}), {dy}, image.spec()); });
}

// A strided convolution of one tap reads some pixels only. Their gradient is a plain product, which is then spread out.
Value image_gradient(ConvolutionProblem problem, Value filter, Value dy, const Spec& image) {
  Graph& graph = dy.graph();
  const Window window = problem.window;
  const bool samples =
      window.taps() == 1 && window.height.padding + window.width.padding == 0 && dy.rows() < image.rows();
  problem.result = ConvolutionResult::image;
  if (samples) problem.window = window_over(dy, 1, 1, 0);
  const Value dx = graph.compute(std::make_shared<ConvolutionOperation>(problem), {filter, dy},
                                 samples ? dy.spec().with_cols(image.cols()) : image);
  return samples ? graph.compute(portable(Unpool{{window, image.layout(), dx.layout(), {}, 0}}), {dx}, image) : dx;
}

// Filters of the weight past the first `outputs` are zeros, which fill the padding.
Value convolve_with_cudnn(Value image, Value weight, const Window& window, int groups, int64_t outputs) {
  Graph& graph = image.graph();
  const auto filters = static_cast<int>(weight.shape()[0]);
  const ConvolutionProblem forward{ConvolutionResult::output,
                                   window,
                                   static_cast<int>(image.shape()[0]),
                                   image.spec().pitch(),
                                   filters,
                                   groups,
                                   image.type()};
  const Value filter = working_copy(weight);
  const Value y = graph.compute(std::make_shared<ConvolutionOperation>(forward), {image, filter},
                                output_of(image, window, outputs));
  graph.define_gradient({image, weight}, {y}, [=, &graph](Gradients& gradients) {
    // The rest of the backward pass waits for the image's gradient, so that starts first.
    gradients.add(image, [&] { return image_gradient(forward, filter, gradients.of(y), image.spec()); });
    gradients.add(weight, [&] {
      ConvolutionProblem problem = forward;
      problem.result = ConvolutionResult::filter;
      return graph.compute(std::make_shared<ConvolutionOperation>(problem), {image, gradients.of(y)}, filter.spec());
    });
  });
  return y;
}

// `weight` in another arrangement. make_body(from, to, back) gives the kernel for the way there, or back.
template <class MakeBody>
Value regrouped(Value weight, const Spec& arrangement, MakeBody make_body) {
  const auto copy = [make_body](Value source, const Spec& result, int back) {
    return source.graph().compute(portable(make_body(source.layout(), result.layout(), back)), {source}, result);
  };
  return with_gradient(weight, copy(weight, arrangement, 0), [=](Value dy) { return copy(dy, weight.spec(), 1); });
}

bool suits_bands(Value image, Value weight, const Window& window, int groups) {
  const Graph& graph = image.graph();
  return graph.options().device == DeviceKind::cuda && image.type() == DType::bf16 && groups == 1 &&
         image.cols() < kPack && weight.rows() % kPack == 0 && !graph.tensor(image).needs_gradient &&
         window.height.dilation == 1 && window.height.stride > 1 && window.height.kernel > 2 * window.height.stride;
}

Value convolve_bands(Value image, Value weight, const Window& window) {
  Graph& graph = image.graph();
  const BandGeometry shape{window, image.cols()};
  const Spec bands{image.type(), {image.shape()[0], shape.lines(), window.width.output(), shape.cols()}};
  const Value filter = regrouped(weight, {image.type(), {weight.rows(), shape.taps(), 1, shape.cols()}},
                                 [=](const Layout& from, const Layout& to, int back) {
                                   return BandFilter{shape, from, to, back};
                                 });
  return convolve_with_cudnn(graph.compute(portable(Bands{shape, image.layout(), bands.layout()}), {image}, bands),
                             filter, shape.over_bands(), 1, weight.rows());
}

// With fewer channels, most of a pixel would be padding.
bool suits_padding(Value image, Value weight, int groups) {
  return image.graph().options().device == DeviceKind::cuda && groups == 1 && image.cols() > kPack / 2 &&
         weight.rows() > 1;
}

Value convolve_padded(Value image, Value weight, const Window& window) {
  const Spec padded{image.type(),
                    {pitch_for(weight.rows()), window.height.kernel, window.width.kernel, image.spec().pitch()}};
  const Value filter = regrouped(weight, padded, [=](const Layout& from, const Layout& to, int back) {
    return PadFilter{from, to, window.taps(), image.cols(), back};
  });
  return convolve_with_cudnn(image, filter, window, 1, weight.rows());
}

}  // namespace

// Only a weight without padding is stored as cuDNN wants it.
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
  Value y;
  if (weight.shape().size() == 4) {
    y = convolve_with_cudnn(image, weight, window, groups, weight.shape()[0]);
  } else if (suits_bands(image, weight, window, groups)) {
    y = convolve_bands(image, weight, window);
  } else if (suits_padding(image, weight, groups)) {
    y = convolve_padded(image, weight, window);
  } else {
    return linear(unfold(image, window, groups), weight, bias, {.groups = groups});
  }
  return bias ? y + bias : y;
}

}  // namespace lockstep
