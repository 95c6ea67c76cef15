#include "layers/ops/layer_norm.hpp"

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/layer_norm/layer_norm.cuh"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {

Value normalize_rows(Value x, Value weight, Value bias, float eps) {
  if (x.cols() < 2 || x.cols() > kWidestLayerNorm)
    refuse("it normalizes from 2 to {} features, not {}", kWidestLayerNorm, x.cols());
  if (weight.shape() != Shape{x.cols()} || bias.spec() != weight.spec()) {
    refuse("normalize_rows cannot combine input {}, weight {} and bias {}", to_text(x.shape()), to_text(weight.shape()),
           to_text(bias.shape()));
  }
  if (!(eps > 0)) refuse("eps must be above 0, not {}", eps);
  Graph& graph = x.graph();
  const Value y = graph.temporary(x.spec().with_type(graph.compute_type()));
  const Value statistics = graph.temporary({DType::f32, {2LL * x.rows(), 1}});
  graph.add(portable(LayerNorm{x.layout(), y.layout(), weight.layout(), eps}), {x, weight, bias}, {y, statistics});
  graph.define_gradient({x, weight, bias}, {y}, [=, &graph](Gradients& gradients) {
    const Spec parts{DType::f32, {LayerNormGradient::parts_for(x.layout()), x.cols()}};
    const Value dx = graph.temporary(y.spec());
    const Value for_weight = graph.temporary(parts);
    const Value for_bias = graph.temporary(parts);
    graph.add(portable(LayerNormGradient{x.layout(), y.layout(), weight.layout(), parts.layout()}),
              {gradients.of(y), x, statistics, weight}, {dx, for_weight, for_bias});
    gradients.add(x, [&] { return dx; });
    gradients.add(weight, [&] { return sum_all_rows(for_weight); });
    gradients.add(bias, [&] { return sum_all_rows(for_bias); });
  });
  return y;
}

}  // namespace lockstep
