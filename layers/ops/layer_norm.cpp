#include "layers/ops/layer_norm.hpp"

#include "kernels/core/error.hpp"
#include "kernels/layer_norm/layer_norm.cuh"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_layer_norm(const Operation& op) {
  const Value x = op["x"], weight = op["weight"], bias = op["bias"];
  if (x.cols() < 2 || x.cols() > kWidestLayerNorm)
    refuse("it normalizes from 2 to {} features, not {}", kWidestLayerNorm, x.cols());
  if (weight.shape() != Shape{x.cols()} || bias.spec() != weight.spec()) {
    refuse("normalize_rows cannot combine input {}, weight {} and bias {}", to_text(x.shape()), to_text(weight.shape()),
           to_text(bias.shape()));
  }
  if (const auto eps = op.get<float>("eps"); !(eps > 0)) refuse("eps must be above 0, not {}", eps);
  return {x.spec().with_type(op.graph->compute_type())};
}

}  // namespace

OperationKinds layer_norm_kinds() { return {{"layer_norm", {{"x"}, {"weight"}, {"bias"}}, infer_layer_norm}}; }

Value normalize_rows(Value x, Value weight, Value bias, float eps) {
  return trace("layer_norm", {x, weight, bias}, {{"eps", eps}});
}

}  // namespace lockstep
