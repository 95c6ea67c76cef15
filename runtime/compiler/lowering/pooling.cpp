#include "kernels/core/portable.hpp"
#include "kernels/pool/pool.cuh"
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

}  // namespace

LoweringRules pooling_rules() { return {{"max_pool", lower_pool}, {"average_pool", lower_pool}}; }

}  // namespace lockstep
