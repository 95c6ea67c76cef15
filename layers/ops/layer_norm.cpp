#include "layers/ops/layer_norm.hpp"

#include "kernels/core/error.hpp"
#include "kernels/layer_norm/layer_norm.cuh"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_norm(const Operation& op) {
  const Value x = op["x"], weight = op["weight"], bias = op.is("rms_norm") ? weight : op["bias"];
  if (weight.shape() != Shape{x.cols()} || bias.spec() != weight.spec()) {
    refuse("{} cannot combine input {}, weight {} and bias {}", op.is("layer_norm") ? "normalize_rows" : op.name(),
           to_text(x.shape()), to_text(weight.shape()), to_text(bias.shape()));
  }
  if (const auto eps = op.get<float>("eps"); !(eps > 0)) refuse("eps must be above 0, not {}", eps);
  return {x.spec().with_type(op.graph->compute_type())};
}

std::vector<Spec> infer_norm_of_rows(const Operation& op) {
  if (const int features = op["x"].cols(); features < 2 || features > kWidestLayerNorm)
    refuse("it normalizes from 2 to {} features, not {}", kWidestLayerNorm, features);
  return infer_norm(op);
}

std::vector<Spec> infer_group_norm(const Operation& op) {
  const Value x = op["x"], lengths = op["lengths"];
  const int groups = op.integer("groups");
  if (x.rank() < 2 || (lengths && (x.rank() != 3 || lengths.shape() != Shape{x.shape()[0], 1})))
    refuse("group_norm needs a batch, or sequences and their lengths, not shape {}", to_text(x.shape()));
  if (groups < 1 || x.cols() % groups != 0) refuse("groups ({}) must divide the {} channels", groups, x.cols());
  if (x.rank() == 2 && groups == x.cols())
    refuse("each group has one value, which leaves only the bias; use fewer groups");
  return infer_norm(op);
}

Value rms_norm_by_mean(const Operation& op) {
  const Value x = cast(op["x"], DType::f32);
  return cast(x * rsqrt(mean(x * x, {-1}, true) + op.get<float>("eps")) * op["weight"], op.result().type());
}

}  // namespace

OperationKinds layer_norm_kinds() {
  return {
      {"layer_norm", {{"x"}, {"weight"}, {"bias"}}, infer_norm_of_rows},
      {"rms_norm", {{"x"}, {"weight"}}, infer_norm_of_rows, rms_norm_by_mean},
      // Passes may set `shift`, which is added to x first, and `function`, the activation that follows.
      {"group_norm", {{"x"}, {"weight"}, {"bias"}, {"lengths"}, {"shift"}}, infer_group_norm},
  };
}

Value normalize_rows(Value x, Value weight, Value bias, float eps) {
  return trace("layer_norm", {x, weight, bias}, {{"eps", eps}});
}

Value rms_norm(Value x, Value weight, float eps) { return trace("rms_norm", {x, weight}, {{"eps", eps}}); }

Value group_norm(const GroupNormInputs& inputs, int groups, float eps) {
  return trace("group_norm", {inputs.x, inputs.weight, inputs.bias, inputs.lengths, {}},
               {{"groups", groups}, {"eps", eps}, {"function", name_of(Activation::identity)}});
}

}  // namespace lockstep
