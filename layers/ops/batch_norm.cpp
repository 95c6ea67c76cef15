#include "layers/ops/batch_norm.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_batch_norm(const Operation& op) {
  const auto momentum = op.get<float>("momentum"), eps = op.get<float>("eps");
  if (!(eps > 0 && momentum >= 0 && momentum <= 1))
    refuse("eps must be above 0 and momentum from 0 to 1, not {} and {}", eps, momentum);
  const Spec per_channel{DType::f32, {op["x"].cols()}};
  for (const char* operand : {"weight", "bias", "running_mean", "running_variance"}) {
    if (op[operand].spec() != per_channel)
      refuse("batch_norm's {} must be float32 of shape {}", operand, to_text(per_channel.shape));
  }
  return {op["x"].spec().with_type(op.graph->compute_type())};
}

}  // namespace

OperationKinds batch_norm_kinds() {
  return {{"batch_norm",
           {{"x"}, {"weight"}, {"bias"}, {"running_mean"}, {"running_variance"}, {"lengths"}},
           infer_batch_norm}};
}

Value batch_norm(const BatchNormInputs& inputs, float momentum, float eps, bool sync) {
  return trace("batch_norm",
               {inputs.x, inputs.weight, inputs.bias, inputs.running_mean, inputs.running_variance, inputs.lengths},
               {{"momentum", momentum}, {"eps", eps}, {"sync", sync}});
}

}  // namespace lockstep
