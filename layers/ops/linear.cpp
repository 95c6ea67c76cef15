#include "layers/ops/linear.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_linear(const Operation& op) {
  const Value x = op["x"], weight = op["weight"], bias = op["bias"];
  const int groups = op.integer("groups");
  if (groups < 1 || weight.rank() > 2 || x.cols() != weight.cols() * groups || weight.rows() % groups != 0 ||
      (bias && bias.shape() != Shape{weight.rows()})) {
    refuse("linear cannot combine input {}, weight {} and bias {}", to_text(x.shape()), to_text(weight.shape()),
           bias ? to_text(bias.shape()) : "none");
  }
  return {x.spec().with_cols(weight.rows()).with_type(op.flag("float_output") ? DType::f32 : op.graph->compute_type())};
}

}  // namespace

OperationKinds linear_kinds() { return {{"linear", {{"x"}, {"weight"}, {"bias"}}, infer_linear}}; }

Value linear(Value x, Value weight, Value bias, const LinearOptions& options) {
  return trace("linear", {x, weight, bias}, {{"groups", options.groups}, {"float_output", options.float_output}});
}

}  // namespace lockstep
