#include "layers/catalog/image.hpp"

#include "layers/ops/batch_norm.hpp"
#include "layers/ops/elementwise.hpp"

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

}  // namespace lockstep::nn
