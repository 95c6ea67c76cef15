#include "kernels/layer_norm/layer_norm.cuh"

#include "kernels/core/portable.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

std::vector<Buffer> lower_layer_norm(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer x = lower(op["x"]), weight = lower(op["weight"]);
  const int centers = op.is("layer_norm") ? 1 : 0;
  const Buffer bias = centers != 0 ? lower(op["bias"]) : Buffer{};
  const auto eps = op.get<float>("eps");
  const Buffer y = graph.temporary(op.result().spec());
  const Buffer statistics = graph.temporary({DType::f32, {2LL * x.rows(), 1}});
  graph.add(portable(LayerNorm{x.layout(), y.layout(), weight.layout(), eps, centers}),
            {{"x", x}, {"weight", weight}, {"bias", bias}, {"y", y}, {"statistics", statistics}});
  graph.define_gradient({x, weight, bias}, {y}, [=, &graph](Gradients& gradients) {
    const Spec parts{DType::f32, {LayerNormGradient::parts_for(x.layout()), x.cols()}};
    const Buffer dx = graph.temporary(y.spec());
    const Buffer for_weight = graph.temporary(parts);
    const Buffer for_bias = bias ? graph.temporary(parts) : Buffer{};
    graph.add(portable(LayerNormGradient{x.layout(), y.layout(), weight.layout(), parts.layout(), centers}),
              {{"dy", gradients.of(y)},
               {"x", x},
               {"statistics", statistics},
               {"weight", weight},
               {"dx", dx},
               {"weight_parts", for_weight},
               {"bias_parts", for_bias}});
    gradients.add(x, [&] { return dx; });
    gradients.add(weight, [&] { return emit::sum_all_rows(for_weight); });
    gradients.add(bias, [&] { return emit::sum_all_rows(for_bias); });
  });
  return {y};
}

}  // namespace

LoweringRules layer_norm_rules() { return {{"layer_norm", lower_layer_norm}, {"rms_norm", lower_layer_norm}}; }

}  // namespace lockstep
