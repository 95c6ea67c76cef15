#include "runtime/compiler/lowering/linear.hpp"

#include "kernels/matmul/matmul.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// Activations hold their groups side by side; weights hold theirs one below the other.
MatmulOperand activations(const Spec& spec, int groups, bool transposed = false) {
  return {spec.pitch(), transposed, groups > 1 ? spec.cols() / groups : 0};
}

MatmulOperand weights(const Spec& spec, int groups, bool transposed = false) {
  return {spec.pitch(), transposed, groups > 1 ? int64_t{spec.rows()} / groups * spec.pitch() : 0};
}

// Sizes that end within a row's padding halve cuBLASLt's speed or worse, so they take the padding in where they can.
// These give one group's size.
int width_of(const Spec& activation, int groups) {
  return groups == 1 ? activation.pitch() : activation.cols() / groups;
}

int height_of(Buffer weight, int groups) {
  return groups == 1 && weight.graph().storage(weight).has_zero_rows ? pitch_for(weight.rows())
                                                                     : weight.rows() / groups;
}

Buffer multiply(MatmulProblem problem, Buffer a, Buffer b, Buffer bias, const Spec& result, int groups) {
  KernelGraph& graph = a.graph();
  problem.groups = groups;
  problem.input_type = graph.compute_type();
  problem.output_type = result.type;
  problem.bias = static_cast<bool>(bias);
  const Buffer product = graph.temporary(result);
  graph.add(std::make_shared<MatmulRoutine>(problem), {{"a", a}, {"b", b}, {"bias", bias}, {"c", product}});
  const int written = problem.c.group_stride == problem.n ? groups * problem.n : problem.n;
  if (written == result.pitch()) return product;
  return emit::copy(product);  // the copy zeroes the rows' ends
}

// Empty if it is a matrix product as it stands.
Value in_simpler_terms(const Operation& op) {
  const Value x = op["x"], weight = op["weight"], bias = op["bias"];
  const int groups = op.integer("groups");
  const auto finished = [&](Value product) { return cast(bias ? product + bias : product, op.result().type()); };
  // One output is a dot product per row. As element-wise work it fuses with its neighbours, backward too.
  if (weight.rows() == 1) return finished(reshape(sum_columns(x * weight), op.result().shape()));
  return groups > 1 && bias ? finished(linear(x, weight, {}, {groups, op.flag("float_output")})) : Value{};
}

std::vector<Buffer> lower_linear(Lowering& lower, const Operation& op) {
  if (const Value simpler = in_simpler_terms(op)) return {lower(simpler)};
  KernelGraph& graph = lower.kernels();
  const Buffer x = lower(op["x"]), weight = lower(op["weight"]), bias = lower(op["bias"]);
  const int groups = op.integer("groups");
  const Spec& result = op.result().spec();
  const DType type = result.type;
  const Buffer x_working = emit::working_copy(x);
  const Buffer weight_working = emit::working_copy(weight);
  Buffer bias_working;
  if (bias) bias_working = type == graph.compute_type() ? emit::working_copy(bias) : emit::cast(bias, type);
  const Buffer y =
      multiply({x.rows(), height_of(weight_working, groups), width_of(x.spec(), groups), activations(x.spec(), groups),
                weights(weight.spec(), groups, true), activations(result, groups)},
               x_working, weight_working, bias_working, result, groups);
  graph.define_gradient({x, weight, bias}, {y}, [=](Gradients& gradients) {
    const Buffer dy = emit::working_copy(gradients.of(y));
    gradients.add(weight, [&] { return emit::linear_weight_gradient(dy, x_working, groups); });
    gradients.add(bias, [&] { return emit::sum_all_rows(dy); });
    gradients.add(x, [&] { return emit::linear_input_gradient(dy, weight_working, groups); });
  });
  return {y};
}

}  // namespace

LoweringRules linear_rules() { return {{"linear", lower_linear}}; }

Buffer emit::linear_weight_gradient(Buffer dy, Buffer x, int groups) {
  const Spec dw{DType::f32, {dy.cols(), x.cols() / groups}};
  const Buffer result =
      multiply({width_of(dy.spec(), groups), width_of(x.spec(), groups), x.rows(), activations(dy.spec(), groups, true),
                activations(x.spec(), groups), weights(dw, groups)},
               dy, x, {}, dw, groups);
  x.graph().storage(result).has_zero_rows = groups == 1;
  return result;
}

Buffer emit::linear_input_gradient(Buffer dy, Buffer weight, int groups) {
  const Spec dx = dy.spec().with_cols(static_cast<int64_t>(weight.cols()) * groups);
  return multiply({dy.rows(), width_of(dx, groups), height_of(weight, groups), activations(dy.spec(), groups),
                   weights(weight.spec(), groups), activations(dx, groups)},
                  dy, weight, {}, dx, groups);
}

}  // namespace lockstep
