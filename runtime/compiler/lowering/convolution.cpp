#include "kernels/convolution/convolution.hpp"

#include "kernels/convolution/bands.cuh"
#include "kernels/convolution/padded_filter.cuh"
#include "kernels/convolution/unfold.cuh"
#include "kernels/core/portable.hpp"
#include "kernels/pool/pool.cuh"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "layers/ops/linear.hpp"
#include "runtime/compiler/lowering/linear.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

Buffer unfold(Buffer image, const Window& window, int groups) {
  KernelGraph& graph = image.graph();
  const Buffer patches = graph.temporary(output_of(image.spec(), window, int64_t{window.taps()} * image.cols()));
  const PatchGeometry geometry{window, image.layout(), patches.layout(), image.cols() / groups};
  graph.add(portable(Unfold{geometry}), {image}, {patches});
  return with_gradient(image, patches,
                       [=, &graph](Buffer dy) { return graph.compute(portable(Fold{geometry}), {dy}, image.spec()); });
}

// A strided convolution of one tap reads some pixels only. Their gradient is a plain product, which is then spread out.
Buffer image_gradient(ConvolutionProblem problem, Buffer filter, Buffer dy, const Spec& image) {
  KernelGraph& graph = dy.graph();
  const Window window = problem.window;
  const bool samples =
      window.taps() == 1 && window.height.padding + window.width.padding == 0 && dy.rows() < image.rows();
  problem.result = ConvolutionResult::image;
  if (samples) problem.window = {{window.height.output(), 1, 1, 0, 1}, {window.width.output(), 1, 1, 0, 1}};
  const Buffer dx = graph.temporary(samples ? dy.spec().with_cols(image.cols()) : image);
  graph.add(std::make_shared<ConvolutionRoutine>(problem), {{"image", dx}, {"filter", filter}, {"output", dy}});
  if (!samples) return dx;
  const Buffer spread = graph.temporary(image);
  graph.add(portable(Unpool{{window, image.layout(), dx.layout(), {}, 0}}), {{"pooled_dy", dx}, {"dx", spread}});
  return spread;
}

Buffer filter_gradient(ConvolutionProblem problem, Buffer image, Buffer dy, const Spec& filter) {
  KernelGraph& graph = dy.graph();
  problem.result = ConvolutionResult::filter;
  const int turns = ceil_div(problem.batch, examples_at_once(problem));
  const Buffer parts =
      graph.temporary(turns == 1 ? filter : Spec{filter.type, {turns, static_cast<int64_t>(filter.stored_elements())}});
  graph.add(std::make_shared<ConvolutionRoutine>(problem), {{"image", image}, {"filter", parts}, {"output", dy}});
  return turns == 1 ? parts : emit::sum_parts(parts, filter.shape);
}

ConvolutionProblem problem_of(const Spec& image, Buffer weight, const Window& window, int groups) {
  return {ConvolutionResult::output,
          window,
          static_cast<int>(image.shape[0]),
          image.pitch(),
          static_cast<int>(weight.shape()[0]),
          groups,
          image.type};
}

Buffer convolved(const ConvolutionProblem& problem, Buffer image, Buffer filter, const Spec& output) {
  const Buffer y = image.graph().temporary(output);
  image.graph().add(std::make_shared<ConvolutionRoutine>(problem),
                    {{"image", image}, {"filter", filter}, {"output", y}});
  return y;
}

// Filters of the weight past the first `outputs` are zeros, which fill the padding.
Buffer convolve_with_cudnn(Buffer image, Buffer weight, const Window& window, int groups, int64_t outputs) {
  KernelGraph& graph = image.graph();
  const ConvolutionProblem forward = problem_of(image.spec(), weight, window, groups);
  const Buffer filter = emit::working_copy(weight);
  const Buffer y = convolved(forward, image, filter, output_of(image.spec(), window, outputs));
  graph.define_gradient({image, weight}, {y}, [=](Gradients& gradients) {
    // The rest of the backward pass waits for the image's gradient, so that starts first.
    gradients.add(image, [&] { return image_gradient(forward, filter, gradients.of(y), image.spec()); });
    gradients.add(weight, [&] { return filter_gradient(forward, image, gradients.of(y), filter.spec()); });
  });
  return y;
}

// `weight` in another arrangement. make_body(from, to, back) gives the kernel for the way there, or back.
template <class MakeBody>
Buffer regrouped(Buffer weight, const Spec& arrangement, MakeBody make_body) {
  const auto copy = [make_body](Buffer source, const Spec& result, int back) {
    return source.graph().compute(portable(make_body(source.layout(), result.layout(), back)), {source}, result);
  };
  return with_gradient(weight, copy(weight, arrangement, 0), [=](Buffer dy) { return copy(dy, weight.spec(), 1); });
}

bool suits_bands(Buffer image, Buffer weight, const Window& window, int groups) {
  const KernelGraph& graph = image.graph();
  return graph.target().device == DeviceKind::cuda && image.type() == DType::bf16 && groups == 1 &&
         image.cols() < kPack && weight.rows() % kPack == 0 && !graph.storage(image).needs_gradient &&
         window.height.dilation == 1 && window.height.stride > 1 && window.height.kernel > 2 * window.height.stride;
}

Buffer convolve_bands(Buffer image, Buffer weight, const Window& window) {
  KernelGraph& graph = image.graph();
  const BandGeometry shape{window, image.cols()};
  const Spec bands{image.type(), {image.shape()[0], shape.lines(), window.width.output(), shape.cols()}};
  const Buffer filter = regrouped(weight, {image.type(), {weight.rows(), shape.taps(), 1, shape.cols()}},
                                  [=](const Layout& from, const Layout& to, int back) {
                                    return BandFilter{shape, from, to, back};
                                  });
  return convolve_with_cudnn(graph.compute(portable(Bands{shape, image.layout(), bands.layout()}), {image}, bands),
                             filter, shape.over_bands(), 1, weight.rows());
}

// With fewer channels, most of a pixel would be padding.
bool suits_padding(const Spec& image, Buffer weight, int groups) {
  return weight.graph().target().device == DeviceKind::cuda && groups == 1 && image.cols() > kPack / 2 &&
         weight.rows() > 1;
}

Buffer padded_filter(const Spec& image, Buffer weight, const Window& window) {
  const Spec padded{image.type, {pitch_for(weight.rows()), window.height.kernel, window.width.kernel, image.pitch()}};
  return regrouped(weight, padded, [window, channels = image.cols()](const Layout& from, const Layout& to, int back) {
    return PadFilter{from, to, window.taps(), channels, back};
  });
}

Buffer stored_weight(Lowering& lower, const Operation& op) {
  return lower.reshaped(lower.as_stored(op["weight"]), stored_filter_shape(op, lower.target()));
}

bool is_stored_for_cudnn(Buffer weight) { return weight.shape().size() > 2; }

Buffer with_bias(Lowering& lower, Buffer y, Value bias) {
  return bias ? lower.in_compute_type(lower.input(y) + bias) : y;
}

std::vector<Buffer> lower_convolution(Lowering& lower, const Operation& op) {
  const Buffer image = lower.in_compute_type(op["image"]);
  const Buffer weight = stored_weight(lower, op);
  const Window window = window_of(op, image.shape());
  const int groups = op.integer("groups");
  const Value bias = op["bias"];
  Buffer y;
  if (is_stored_for_cudnn(weight)) {
    y = convolve_with_cudnn(image, weight, window, groups, weight.shape()[0]);
  } else if (suits_bands(image, weight, window, groups)) {
    y = convolve_bands(image, weight, window);
  } else if (suits_padding(image.spec(), weight, groups)) {
    y = convolve_with_cudnn(image, padded_filter(image.spec(), weight, window), window, 1, weight.rows());
  } else {
    return {lower(linear(lower.input(unfold(image, window, groups)), lower.input(weight), bias, {.groups = groups}))};
  }
  return {with_bias(lower, y, bias)};
}

// A transposed convolution runs a convolution backward: `result` is that one's image, and `x` its output.
Buffer transposed_with_cudnn(Buffer x, Buffer weight, const Window& window, int groups, const Spec& result) {
  const ConvolutionProblem problem = problem_of(result, weight, window, groups);
  const Buffer filter = emit::working_copy(weight);
  const Buffer y = image_gradient(problem, filter, x, result);
  x.graph().define_gradient({x, weight}, {y}, [=](Gradients& gradients) {
    gradients.add(x, [&] { return convolved(problem, gradients.of(y), filter, x.spec()); });
    gradients.add(weight, [&] { return filter_gradient(problem, gradients.of(y), x, filter.spec()); });
  });
  return y;
}

Buffer transposed_by_folding(Lowering& lower, Buffer x, Buffer weight, const Window& window, int groups,
                             const Spec& result) {
  KernelGraph& graph = lower.kernels();
  const Buffer patches = emit::linear_input_gradient(x, emit::working_copy(weight), groups);
  const PatchGeometry geometry{window, result.layout(), patches.layout(), result.cols() / groups};
  const Buffer y = graph.compute(portable(Fold{geometry}), {patches}, result);
  graph.define_gradient({x, weight}, {y}, [=, &lower](Gradients& gradients) {
    const Buffer unfolded = unfold(gradients.of(y), window, groups);
    gradients.add(x, [&] { return lower(linear(lower.input(unfolded), lower.input(weight), {}, {.groups = groups})); });
    gradients.add(weight, [&] { return emit::linear_weight_gradient(x, unfolded, groups); });
  });
  return y;
}

std::vector<Buffer> lower_transposed_convolution(Lowering& lower, const Operation& op) {
  const Buffer x = lower.in_compute_type(op["image"]);
  const Buffer weight = stored_weight(lower, op);
  const Spec& result = op.result().spec();
  const Window window = window_of(op, result.shape);
  const int groups = op.integer("groups");
  Buffer y;
  if (is_stored_for_cudnn(weight)) {
    y = transposed_with_cudnn(x, weight, window, groups, result);
  } else if (suits_padding(result, weight, groups)) {
    y = transposed_with_cudnn(x, padded_filter(result, weight, window), window, 1, result);
  } else {
    y = transposed_by_folding(lower, x, weight, window, groups, result);
  }
  return {with_bias(lower, y, op["bias"])};
}

}  // namespace

// Only a weight without padding is stored as cuDNN wants it.
Shape stored_filter_shape(const Operation& convolution, const Target& target) {
  const Shape& shape = convolution["weight"].shape();
  const int64_t filters = shape.front(), channels = shape.back();
  const bool suits_cudnn = target.device == DeviceKind::cuda && channels * convolution.integer("groups") % kPack == 0 &&
                           filters % kPack == 0 && (channels == 1 || channels % kPack == 0);
  return suits_cudnn ? shape : Shape{filters, element_count(shape) / filters};
}

LoweringRules convolution_rules() {
  return {{"convolution", lower_convolution}, {"transposed_convolution", lower_transposed_convolution}};
}

}  // namespace lockstep
