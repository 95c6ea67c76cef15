#include "layers/ops/pooled_convolution.hpp"

#include <algorithm>

#include "kernels/convolution/pooled.cuh"
#include "kernels/core/portable.hpp"
#include "kernels/map/map.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/window.hpp"

namespace lockstep {
namespace {

template <class Origin>
const Origin* origin_of(Value value) {
  return std::any_cast<Origin>(&value.graph().tensor(value).origin);
}

bool suits_one_kernel(const Convolution& convolution, const Window& pooling) {
  const Graph& graph = convolution.image.graph();
  const Value weight = convolution.weight;
  const auto is_tiled = [](const WindowAxis& axis) { return axis.padding == 0 && axis.stride >= axis.kernel; };
  return graph.options().device == DeviceKind::cuda && graph.compute_type() == DType::bf16 &&
         !graph.tensor(convolution.image).needs_gradient && convolution.groups == 1 && weight.shape().size() == 2 &&
         weight.rows() > 1 && weight.cols() > 1 && weight.cols() <= PooledGeometry::kMostTerms &&
         std::max(convolution.window.height.kernel, convolution.window.width.kernel) <=
             PooledGeometry::kLargestKernel &&
         pooling.taps() <= PooledGeometry::kMostPlaces && is_tiled(pooling.height) && is_tiled(pooling.width) &&
         convolution.image.spec().stored_elements() <= kMostElements;
}

// parts [count, stored elements of `whole`] -> `whole`
Value sum_into(const Spec& whole, Value parts) {
  const Layout total{DType::f32, 1, parts.cols(), parts.spec().pitch()};
  return parts.graph().compute(sum_of_parts(parts.layout(), total), {parts}, whole);
}

// Over at most `blocks`, whose warps each take tile after tile.
template <class Body>
Body spread(const PooledGeometry& shape, int blocks) {
  return {shape, std::clamp(blocks / shape.slabs(), 1, ceil_div(shape.tiles(), +Body::kWarps))};
}

template <class Body>
auto operation_for(const Body& body) {
  return gpu_only(source_of(body, body.parts * body.shape.slabs(), 32 * Body::kWarps));
}

Value in_one_kernel(const Convolution& convolution, Activation kind, const Window& pooling) {
  Graph& graph = convolution.image.graph();
  const Value image = working_copy(convolution.image);
  const Value weight = convolution.weight;
  const Value bias = convolution.bias;
  std::vector inputs{image, working_copy(weight)};
  if (bias) inputs.push_back(cast(bias, DType::f32));
  const Value y = graph.temporary(output_of(image, pooling, weight.rows()));
  const Value winners = graph.temporary(y.spec().with_type(DType::u8));
  const PooledGeometry shape{convolution.window, pooling,          image.layout(), inputs[1].layout(),
                             y.layout(),         winners.layout(), kind,           bias ? 1 : 0};
  const auto forward = spread<PooledConvolution>(shape, 3 * graph.options().gpu.multiprocessors);
  graph.add(operation_for(forward), inputs, {y, winners});

  graph.define_gradient({weight, bias}, {y}, [=, &graph](Gradients& gradients) {
    // The sums of more terms take so many registers that a multiprocessor holds one block.
    const int resident = weight.cols() < 48 ? 2 : 1;
    const auto backward = spread<PooledConvolutionGradient>(shape, resident * graph.options().gpu.multiprocessors);
    const int parts = backward.parts;
    const Value weight_parts =
        graph.temporary({DType::f32, {parts, static_cast<int64_t>(weight.spec().stored_elements())}});
    const Value bias_parts = graph.temporary({DType::f32, {parts, y.cols()}});
    graph.add(operation_for(backward), {image, y, gradients.of(y), winners}, {weight_parts, bias_parts});
    gradients.add(weight, [&] { return sum_into(weight.spec().with_type(DType::f32), weight_parts); });
    gradients.add(bias, [&] { return sum_all_rows(bias_parts); });
  });
  return y;
}

}  // namespace

Value Convolution::poolable() const {
  const Value y = convolve(image, weight, bias, window, groups);
  y.graph().tensor(y).origin = *this;
  return y;
}

// The nodes that made `image` drop out of the program unless something else reads it.
Value fused_max_pool(Value image, const Window& window) {
  const auto* found = origin_of<Activated>(image);
  const Activated activated = found != nullptr ? *found : Activated{Activation::identity, image};
  const auto* convolution = origin_of<Convolution>(activated.input);
  if (convolution == nullptr || !is_monotonic(activated.kind)) return max_pool(image, window);
  if (suits_one_kernel(*convolution, window)) return in_one_kernel(*convolution, activated.kind, window);
  const Value pooled =
      max_pool(convolve(convolution->image, convolution->weight, {}, convolution->window, convolution->groups), window);
  return activation(activated.kind, convolution->bias ? pooled + convolution->bias : pooled);
}

}  // namespace lockstep
