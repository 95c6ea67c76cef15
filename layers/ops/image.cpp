#include "layers/ops/image.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

Window checked_window(const Shape& shape, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  if (shape.size() != 4)
    refuse("it needs images [N, C, H, W], but each example has shape {}", to_text({shape.begin() + 1, shape.end()}));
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

Attributes attributes_of(const Window& window) {
  const auto both = [&](int WindowAxis::*field) { return Shape{window.height.*field, window.width.*field}; };
  return {{"kernel", both(&WindowAxis::kernel)},
          {"stride", both(&WindowAxis::stride)},
          {"padding", both(&WindowAxis::padding)},
          {"dilation", both(&WindowAxis::dilation)}};
}

std::vector<Spec> infer_convolution(const Operation& op) {
  const Value image = op["image"], weight = op["weight"], bias = op["bias"];
  const Window window = window_of(op, image.shape());
  const int64_t filters = weight.shape()[0];
  const Shape wanted = filter_shape(image, window, static_cast<int>(filters), op.integer("groups"));
  if (weight.shape() != wanted)
    refuse("convolve needs a weight of shape {}, not {}", to_text(wanted), to_text(weight.shape()));
  if (bias && bias.shape() != Shape{filters})
    refuse("convolve needs a bias of shape [{}], not {}", filters, to_text(bias.shape()));
  return {output_of(image.spec(), window, filters).with_type(op.graph->compute_type())};
}

std::vector<Spec> infer_pool(const Operation& op) {
  const Value image = op["image"];
  const Window window = window_of(op, image.shape());
  if (2 * window.height.padding > window.height.kernel || 2 * window.width.padding > window.width.kernel)
    refuse("padding must be at most half the kernel");
  return {output_of(image.spec(), window, image.cols()).with_type(op.graph->compute_type())};
}

}  // namespace

OperationKinds image_kinds() {
  return {
      {"convolution", {{"image"}, {"weight"}, {"bias"}}, infer_convolution},
      {"max_pool", {{"image"}}, infer_pool},
      {"average_pool", {{"image"}}, infer_pool},
  };
}

Window window_over(Value image, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  return checked_window(image.shape(), kernel, stride, padding, dilation);
}

Shape filter_shape(Value image, const Window& window, int filters, int groups) {
  if (groups < 1 || image.cols() % groups != 0 || filters % groups != 0)
    refuse("groups ({}) must divide both the input's {} channels and the output's {}", groups, image.cols(), filters);
  return {filters, window.height.kernel, window.width.kernel, image.cols() / groups};
}

Value convolve(Value image, Value weight, Value bias, const Window& window, int groups) {
  Attributes attributes = attributes_of(window);
  attributes["groups"] = groups;
  return trace("convolution", {image, weight, bias}, attributes);
}

Value max_pool(Value image, const Window& window) { return trace("max_pool", {image}, attributes_of(window)); }
Value average_pool(Value image, const Window& window) { return trace("average_pool", {image}, attributes_of(window)); }

Window window_of(const Operation& op, const Shape& image, const std::string& prefix) {
  const auto size = [&](const char* name) {
    const auto& both = op.get<Shape>(prefix + name);
    return Size2(static_cast<int>(both.at(0)), static_cast<int>(both.at(1)));
  };
  return checked_window(image, size("kernel"), size("stride"), size("padding"), size("dilation"));
}

Spec output_of(const Spec& image, const Window& window, int64_t channels) {
  return {image.type, {image.shape[0], window.height.output(), window.width.output(), channels}};
}

}  // namespace lockstep
