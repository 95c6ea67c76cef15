#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/pool/pool.cuh"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "layers/ops/window.hpp"

namespace lockstep {
namespace {

Value pool(Value input, const Window& window, bool takes_max) {
  if (2 * window.height.padding > window.height.kernel || 2 * window.width.padding > window.width.kernel) {
    refuse("padding must be at most half the kernel");
  }
  Graph& graph = input.graph();
  const Value image = cast(input, graph.compute_type());
  const Value y = graph.temporary(output_of(image, window, image.cols()));
  const Spec winners = y.spec().with_type(window.taps() <= 256 ? DType::u8 : DType::i32);
  const PoolGeometry geometry{window, image.layout(), y.layout(), winners.layout(), takes_max ? 1 : 0};
  std::vector outputs{y};
  if (takes_max) outputs.push_back(graph.temporary(winners));
  graph.add(portable(Pool{geometry}), {image}, outputs);
  return with_gradient(image, y, [=, &graph](Value dy) {
    std::vector inputs = outputs;
    inputs[0] = dy;
    return graph.compute(portable(Unpool{geometry}), inputs, image.spec());
  });
}

}  // namespace

Value max_pool(Value image, const Window& window) { return pool(image, window, true); }
Value average_pool(Value image, const Window& window) { return pool(image, window, false); }

}  // namespace lockstep
