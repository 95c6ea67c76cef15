#include "layers/ops/linear.hpp"

#include "kernels/core/error.hpp"
#include "kernels/matmul/matmul.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {
namespace {

// Activations hold their groups side by side; weights hold theirs one below the other.
MatmulOperand activations(const Spec& spec, int groups, bool transposed = false) {
  return {spec.pitch(), transposed, groups > 1 ? spec.cols() / groups : 0};
}

MatmulOperand weights(const Spec& spec, int groups, bool transposed = false) {
  return {spec.pitch(), transposed, groups > 1 ? spec.rows() / groups * spec.pitch() : 0};
}

// Sizes that end within a row's padding halve cuBLASLt's speed or worse, so they take the padding in where they can.
// These give one group's size.
int width_of(const Spec& activation, int groups) {
  return groups == 1 ? activation.pitch() : activation.cols() / groups;
}

int height_of(Value weight, int groups) {
  return groups == 1 && weight.graph().tensor(weight).has_zero_rows ? pitch_for(weight.rows()) : weight.rows() / groups;
}

Value multiply(MatmulProblem problem, std::vector<Value> inputs, const Spec& result, int groups) {
  Graph& graph = inputs[0].graph();
  problem.groups = groups;
  problem.input_type = graph.compute_type();
  problem.output_type = result.type;
  problem.bias = inputs.size() == 3;
  const Value product = graph.compute(std::make_shared<MatmulOperation>(problem), std::move(inputs), result);
  const int written = problem.c.group_stride == problem.n ? groups * problem.n : problem.n;
  if (written == result.pitch()) return product;
  return graph.without_gradients([&] { return product * 1; });  // the copy zeroes the rows' ends
}

}  // namespace

Value linear(Value x, Value weight, Value bias, const LinearOptions& options) {
  Graph& graph = x.graph();
  const int groups = options.groups;
  if (groups < 1 || x.cols() != weight.cols() * groups || weight.rows() % groups != 0 ||
      (bias && bias.shape() != Shape{weight.rows()})) {
    refuse("linear cannot combine input {}, weight {} and bias {}", to_text(x.shape()), to_text(weight.shape()),
           bias ? to_text(bias.shape()) : "none");
  }
  const DType type = options.float_output ? DType::f32 : graph.compute_type();
  // One output is a dot product per row. As element-wise work it fuses with its neighbours, backward too.
  if (weight.rows() == 1) return cast(bias ? sum_columns(x * weight) + bias : sum_columns(x * weight), type);
  if (groups > 1 && bias) return linear(x, weight, {}, options) + bias;

  const Spec result = x.spec().with_cols(weight.rows()).with_type(type);
  const Value x_working = working_copy(x);
  const Value weight_working = working_copy(weight);
  std::vector inputs{x_working, weight_working};
  if (bias) inputs.push_back(type == graph.compute_type() ? working_copy(bias) : cast(bias, type));
  const Value y =
      multiply({x.rows(), height_of(weight_working, groups), width_of(x.spec(), groups), activations(x.spec(), groups),
                weights(weight.spec(), groups, true), activations(result, groups)},
               inputs, result, groups);
  graph.define_gradient({x, weight, bias}, {y}, [=](Gradients& gradients) {
    const Value dy = working_copy(gradients.of(y));
    gradients.add(weight, [&] { return linear_weight_gradient(dy, x_working, groups); });
    gradients.add(bias, [&] { return sum_all_rows(dy); });
    gradients.add(x, [&] { return linear_input_gradient(dy, weight_working, groups); });
  });
  return y;
}

Value linear_weight_gradient(Value dy, Value x, int groups) {
  const Spec dw{DType::f32, {dy.cols(), x.cols() / groups}};
  const Value result =
      multiply({width_of(dy.spec(), groups), width_of(x.spec(), groups), x.rows(), activations(dy.spec(), groups, true),
                activations(x.spec(), groups), weights(dw, groups)},
               {dy, x}, dw, groups);
  x.graph().tensor(result).has_zero_rows = groups == 1;
  return result;
}

Value linear_input_gradient(Value dy, Value weight, int groups) {
  const Spec dx = dy.spec().with_cols(static_cast<int64_t>(weight.cols()) * groups);
  return multiply({dy.rows(), width_of(dx, groups), height_of(weight, groups), activations(dy.spec(), groups),
                   weights(weight.spec(), groups), activations(dx, groups)},
                  {dy, weight}, dx, groups);
}

}  // namespace lockstep
