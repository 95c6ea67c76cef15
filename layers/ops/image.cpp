#include "layers/ops/image.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

constexpr int kLargest = 1 << 14;

void expect_image(const Shape& shape) {
  if (shape.size() != 4)
    refuse("it needs images [N, C, H, W], but each example has shape {}", to_text({shape.begin() + 1, shape.end()}));
}

Window checked_window(const Shape& shape, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  const bool is_line = shape.size() == 3 && kernel.height == 1 && padding.height == 0;
  if (!is_line) expect_image(shape);
  const auto lines = static_cast<int>(is_line ? 1 : shape[1]), columns = static_cast<int>(shape.rbegin()[1]);
  const Window window{{lines, kernel.height, stride.height, padding.height, dilation.height},
                      {columns, kernel.width, stride.width, padding.width, dilation.width}};
  for (const WindowAxis& axis : {window.height, window.width}) {
    const auto [least, most] = std::minmax({axis.kernel, axis.stride, axis.dilation, axis.padding + 1});
    if (least < 1 || most > kLargest)
      refuse("kernel, stride and dilation must be from 1 to {}, and padding from 0", kLargest);
    if (axis.extent() > axis.input + 2 * axis.padding) {
      if (is_line)
        refuse("a window of {} does not fit {} steps; use a smaller kernel or add padding", axis.extent(), columns);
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
  expect_image(image.shape());
  const Window window = window_of(op, image.shape());
  if (2 * window.height.padding > window.height.kernel || 2 * window.width.padding > window.width.kernel)
    refuse("padding must be at most half the kernel");
  return {output_of(image.spec(), window, image.cols()).with_type(op.graph->compute_type())};
}

Shape as_shape(Size2 size) { return {size.height, size.width}; }

std::vector<Spec> infer_transposed_convolution(const Operation& op) {
  const Value image = op["image"], weight = op["weight"], bias = op["bias"];
  expect_image(image.shape());
  const int groups = op.integer("groups");
  Spec result{op.graph->compute_type(), image.shape()};
  result.shape[3] = int64_t{weight.cols()} * groups;
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto size = [&](const char* name) { return op.get<Shape>(name).at(axis); };
    if (size("output_padding") < 0 || size("output_padding") >= size("stride"))
      refuse("output_padding must be at least 0 and below the stride");
    int64_t& pixels = result.shape[axis + 1];
    pixels = (pixels - 1) * size("stride") + size("dilation") * (size("kernel") - 1) + 1 + size("output_padding") -
             2 * size("padding");
    if (pixels < 1) refuse("a padding of {} leaves no pixels; use less", size("padding"));
  }
  const Window window = window_of(op, result.shape);
  const Shape wanted{image.cols(), window.height.kernel, window.width.kernel, weight.cols()};
  if (groups < 1 || image.cols() % groups != 0 || weight.shape() != wanted ||
      (bias && bias.shape() != Shape{result.cols()})) {
    refuse("convolve_transposed cannot combine input {}, weight {} and bias {} in {} groups", to_text(image.shape()),
           to_text(weight.shape()), bias ? to_text(bias.shape()) : "none", groups);
  }
  return {result};
}

std::vector<Spec> infer_upsample(const Operation& op) {
  Spec result{op.graph->compute_type(), op["image"].shape()};
  expect_image(result.shape);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t factor = op.get<Shape>("factor").at(axis);
    if (factor < 1 || factor > kLargest) refuse("a factor must be from 1 to {}, not {}", kLargest, factor);
    result.shape[axis + 1] *= factor;
  }
  return {result};
}

}  // namespace

OperationKinds image_kinds() {
  return {
      {"convolution", {{"image"}, {"weight"}, {"bias"}}, infer_convolution},
      {"transposed_convolution", {{"image"}, {"weight"}, {"bias"}}, infer_transposed_convolution},
      {"upsample", {{"image"}}, infer_upsample},
      {"max_pool", {{"image"}}, infer_pool},
      {"average_pool", {{"image"}}, infer_pool},
  };
}

Window window_over(Value image, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  expect_image(image.shape());
  return checked_window(image.shape(), kernel, stride, padding, dilation);
}

Window window_along(Value sequences, int kernel, int stride, int padding, int dilation) {
  return checked_window(sequences.shape(), {1, kernel}, {1, stride}, {0, padding}, {1, dilation});
}

Shape filter_shape(Value image, const Window& window, int filters, int groups) {
  if (groups < 1 || image.cols() % groups != 0 || filters % groups != 0)
    refuse("groups ({}) must divide both the input's {} channels and the output's {}", groups, image.cols(), filters);
  if (image.rank() == 3) return {filters, window.width.kernel, image.cols() / groups};
  return {filters, window.height.kernel, window.width.kernel, image.cols() / groups};
}

Value convolve(Value image, Value weight, Value bias, const Window& window, int groups) {
  Attributes attributes = attributes_of(window);
  attributes["groups"] = groups;
  return trace("convolution", {image, weight, bias}, attributes);
}

Value convolve_transposed(Value image, Value weight, Value bias, const TransposedWindow& window, int groups) {
  return trace("transposed_convolution", {image, weight, bias},
               {{"kernel", as_shape(window.kernel)},
                {"stride", as_shape(window.stride)},
                {"padding", as_shape(window.padding)},
                {"dilation", as_shape(window.dilation)},
                {"output_padding", as_shape(window.output_padding)},
                {"groups", groups}});
}

Value upsample(Value image, Size2 factor, Interpolation mode) {
  return trace("upsample", {image}, {{"factor", as_shape(factor)}, {"bilinear", mode == Interpolation::bilinear}});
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
  if (image.shape.size() == 3) return {image.type, {image.shape[0], window.width.output(), channels}};
  return {image.type, {image.shape[0], window.height.output(), window.width.output(), channels}};
}

}  // namespace lockstep
