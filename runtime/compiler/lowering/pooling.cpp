#include "kernels/core/portable.hpp"
#include "kernels/pool/pool.cuh"
#include "kernels/pool/upsample.cuh"
#include "layers/ops/image.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

std::vector<Buffer> lower_pool(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer image = lower.in_compute_type(op["image"]);
  const Window window = window_of(op, image.shape());
  const bool takes_max = op.is("max_pool");
  const Buffer y = graph.temporary(op.result().spec());
  const Spec winners = y.spec().with_type(window.taps() <= 256 ? DType::u8 : DType::i32);
  const PoolGeometry geometry{window, image.layout(), y.layout(), winners.layout(), takes_max ? 1 : 0};
  const Buffer taps = takes_max ? graph.temporary(winners) : Buffer{};
  graph.add(portable(Pool{geometry}), {{"x", image}, {"y", y}, {"winners", taps}});
  return {with_gradient(image, y, [=, &graph](Buffer dy) {
    const Buffer dx = graph.temporary(image.spec());
    graph.add(portable(Unpool{geometry}), {{"pooled_dy", dy}, {"winners", taps}, {"dx", dx}});
    return dx;
  })};
}

std::vector<Buffer> lower_upsample(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer image = lower.in_compute_type(op["image"]);
  const Spec& result = op.result().spec();
  const auto axis = [&](size_t index) {
    return UpsampleAxis{static_cast<int>(image.shape()[index + 1]), static_cast<int>(op.get<Shape>("factor")[index]),
                        op.integer("bilinear")};
  };
  const UpsampleGeometry geometry{axis(0), axis(1), image.layout(), result.layout()};
  return {with_gradient(image, graph.compute(portable(Upsample{geometry}), {image}, result), [=, &graph](Buffer dy) {
    return graph.compute(portable(UpsampleGradient{geometry}), {dy}, image.spec());
  })};
}

}  // namespace

LoweringRules pooling_rules() {
  return {{"max_pool", lower_pool}, {"average_pool", lower_pool}, {"upsample", lower_upsample}};
}

}  // namespace lockstep
