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
  std::vector outputs{y};
  if (takes_max) outputs.push_back(graph.temporary(winners));
  graph.add(portable(Pool{geometry}), {image}, outputs);
  return {with_gradient(image, y, [=, &graph](Buffer dy) {
    std::vector inputs = outputs;
    inputs[0] = dy;
    return graph.compute(portable(Unpool{geometry}), inputs, image.spec());
  })};
}

}  // namespace

LoweringRules pooling_rules() { return {{"max_pool", lower_pool}, {"average_pool", lower_pool}}; }

}  // namespace lockstep
