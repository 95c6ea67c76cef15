#include <algorithm>

#include "kernels/convolution/pooled.cuh"
#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

struct Convolution {
  Buffer image, weight, bias;
  Window window;
  int groups;
};

bool suits_one_kernel(const Convolution& convolution, const Window& pooling) {
  const KernelGraph& graph = convolution.image.graph();
  const Buffer weight = convolution.weight;
  const auto is_tiled = [](const WindowAxis& axis) { return axis.padding == 0 && axis.stride >= axis.kernel; };
  return graph.target().device == DeviceKind::cuda && graph.compute_type() == DType::bf16 &&
         !graph.storage(convolution.image).needs_gradient && convolution.groups == 1 && weight.shape().size() == 2 &&
         weight.rows() > 1 && weight.cols() > 1 && weight.cols() <= PooledGeometry::kMostTerms &&
         std::max(convolution.window.height.kernel, convolution.window.width.kernel) <=
             PooledGeometry::kLargestKernel &&
         pooling.taps() <= PooledGeometry::kMostPlaces && is_tiled(pooling.height) && is_tiled(pooling.width) &&
         convolution.image.spec().has_32_bit_offsets() &&
         output_of(convolution.image.spec(), pooling, weight.rows()).has_32_bit_offsets();
}

// Over at most `blocks`, whose warps each take tile after tile.
template <class Body>
Body spread(const PooledGeometry& shape, int blocks) {
  return {shape, std::clamp(blocks / shape.slabs(), 1, ceil_div(shape.tiles(), +Body::kWarps))};
}

template <class Body>
auto routine_for(const Body& body) {
  return gpu_only(source_of(body, body.parts * body.shape.slabs(), 32 * Body::kWarps));
}

Buffer in_one_kernel(const Convolution& convolution, Activation kind, const Window& pooling) {
  KernelGraph& graph = convolution.image.graph();
  const Buffer image = emit::working_copy(convolution.image);
  const Buffer weight = convolution.weight;
  const Buffer bias = convolution.bias;
  const Buffer filter = emit::working_copy(weight);
  std::vector inputs{image, filter};
  if (bias) inputs.push_back(emit::cast(bias, DType::f32));
  const Buffer y = graph.temporary(output_of(image.spec(), pooling, weight.rows()));
  const Buffer winners = graph.temporary(y.spec().with_type(DType::u8));
  const PooledGeometry shape{convolution.window, pooling,          image.layout(), filter.layout(),
                             y.layout(),         winners.layout(), kind,           bias ? 1 : 0};
  const auto forward = spread<PooledConvolution>(shape, 3 * graph.target().gpu.multiprocessors);
  graph.add(routine_for(forward), inputs, {y, winners});

  graph.define_gradient({weight, bias}, {y}, [=, &graph](Gradients& gradients) {
    // The sums of more terms take so many registers that a multiprocessor holds one block.
    const int resident = weight.cols() < 48 ? 2 : 1;
    const auto backward = spread<PooledConvolutionGradient>(shape, resident * graph.target().gpu.multiprocessors);
    const int parts = backward.parts;
    const Buffer weight_parts =
        graph.temporary({DType::f32, {parts, static_cast<int64_t>(weight.spec().stored_elements())}});
    const Buffer bias_parts = graph.temporary({DType::f32, {parts, y.cols()}});
    graph.add(routine_for(backward), {image, y, gradients.of(y), winners}, {weight_parts, bias_parts});
    gradients.add(weight, [&] { return emit::sum_parts(weight_parts, weight.shape()); });
    gradients.add(bias, [&] { return emit::sum_all_rows(bias_parts); });
  });
  return y;
}

// On a GPU, a first layer of few channels is one kernel each way.
std::vector<Buffer> lower_pooled_convolution(Lowering& lower, const Operation& op) {
  const Value image = op["image"];
  const Convolution convolution{lower(image), lower.as_stored(op["weight"]), lower(op["bias"]),
                                window_of(op, image.shape()), op.integer("groups")};
  const Window pooling = window_of(op, output_of(image.spec(), convolution.window, 1).shape, "pool_");
  if (!suits_one_kernel(convolution, pooling)) return {};
  return {in_one_kernel(convolution, activation_named(op.get<std::string>("function")), pooling)};
}

}  // namespace

LoweringRules pooled_convolution_rules() { return {{"pooled_convolution", lower_pooled_convolution}}; }

}  // namespace lockstep
