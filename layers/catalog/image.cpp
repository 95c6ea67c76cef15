#include "layers/catalog/image.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/batch_norm.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/layer_norm.hpp"
#include "layers/ops/reshape.hpp"

namespace lockstep::nn {
namespace {

Layer pooling(const char* kind, const PoolOptions& options, Value (*pool)(Value, const Window&)) {
  const auto forward = [=](const Scope&, const Flow& flow) -> Flow {
    return {pool(flow.values,
                 window_over(flow.values, options.kernel, options.stride.value_or(options.kernel), options.padding))};
  };
  return {.kind = kind, .forward = forward};
}

}  // namespace

Layer conv2d(const Conv2dOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) -> Flow {
    const Value image = flow.values;
    const Window window = window_over(image, options.kernel, options.stride, options.padding, options.dilation);
    const Shape stored = filter_shape(image, window, options.channels, options.groups);
    const Shape shape{options.channels, image.cols() / options.groups, options.kernel.height, options.kernel.width};
    const auto initializer = Initializer::for_fan_in(shape[1] * window.taps());
    const Value weight = scope.parameter("weight", shape, stored, initializer);
    const Value bias = options.bias ? scope.parameter("bias", {options.channels}, initializer) : Value{};
    return {convolve(image, weight, bias, window, options.groups)};
  };
  return {.kind = "conv2d", .forward = forward};
}

Layer conv_transpose2d(const ConvTranspose2dOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) -> Flow {
    const Value image = flow.values;
    const auto [height, width] = options.kernel;
    // It refuses what is no image, and groups that do not fit.
    filter_shape(image, window_over(image, 1, 1, 0), options.channels, options.groups);
    const int64_t outputs = options.channels / options.groups;
    const auto initializer = Initializer::for_fan_in(outputs * height * width);  // as PyTorch counts it
    const Value weight = scope.parameter("weight", {image.cols(), outputs, height, width},
                                         {image.cols(), height, width, outputs}, initializer);
    const Value bias = options.bias ? scope.parameter("bias", {options.channels}, initializer) : Value{};
    const TransposedWindow window{options.kernel, options.stride, options.padding, options.dilation,
                                  options.output_padding};
    return {convolve_transposed(image, weight, bias, window, options.groups)};
  };
  return {.kind = "conv_transpose2d", .forward = forward};
}

Layer upsample(const UpsampleOptions& options) {
  return {"upsample", [options](const Scope&, const Flow& flow) -> Flow {
            return {lockstep::upsample(flow.values, options.factor, options.mode)};
          }};
}

Layer patches(const PatchesOptions& options) {
  const Layer projection =
      conv2d({.channels = options.units, .kernel = options.size, .stride = options.size, .bias = options.bias});
  const auto forward = [projection, size = options.size](const Scope& scope, const Flow& flow) -> Flow {
    const Value grid = projection.forward(scope, flow).values;
    const Shape& image = flow.values.shape();
    if (image[1] % size.height != 0 || image[2] % size.width != 0) {
      refuse("patches of {} x {} would leave out the edge of an image of {} x {}; choose a size that divides it",
             size.height, size.width, image[1], image[2]);
    }
    const int64_t steps = grid.shape()[1] * grid.shape()[2];
    return {reshape(grid, {image[0], steps, grid.cols()}), full_lengths(scope.graph(), image[0], steps)};
  };
  return {.kind = "patches", .forward = forward};
}

Layer max_pool(const PoolOptions& options) { return pooling("max_pool", options, lockstep::max_pool); }
Layer avg_pool(const PoolOptions& options) { return pooling("avg_pool", options, average_pool); }

Layer global_avg_pool() {
  return {"global_avg_pool", [](const Scope&, const Flow& flow) -> Flow {
            const Window pixel = window_over(flow.values, 1, 1, 0);
            const float share = 1 / static_cast<float>(pixel.height.input * pixel.width.input);
            return {cast(sum_per_example(flow.values) * share, flow.values.type())};
          }};
}

Layer batch_norm(const BatchNormOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) {
    const int channels = flow.values.cols();
    const BatchNormInputs inputs{flow.values,
                                 scope.parameter("weight", {channels}, Initializer::constant(1, channels)),
                                 scope.parameter("bias", {channels}, Initializer::constant(0, channels)),
                                 scope.statistic("running_mean", channels, 0),
                                 scope.statistic("running_var", channels, 1),

                                 flow.lengths};
    return flow.with(lockstep::batch_norm(inputs, options.momentum, options.eps, options.sync));
  };
  return {.kind = "batch_norm", .forward = forward, .takes_any_width = true};
}

Layer group_norm(const GroupNormOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) {
    const int channels = flow.values.cols();
    const GroupNormInputs inputs{flow.values, scope.parameter("weight", {channels}, Initializer::constant(1, channels)),
                                 scope.parameter("bias", {channels}, Initializer::constant(0, channels)), flow.lengths};
    return flow.with(lockstep::group_norm(inputs, options.groups, options.eps));
  };
  return {.kind = "group_norm", .forward = forward, .takes_any_width = true};
}

}  // namespace lockstep::nn
