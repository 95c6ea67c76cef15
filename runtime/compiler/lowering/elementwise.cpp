#include "layers/ops/elementwise.hpp"

#include "kernels/core/portable.hpp"
#include "kernels/map/signs.cuh"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// One instruction on all of the operation's operands, each broadcast to the result.
Buffer map(Lowering& lower, const Operation& op, Instruction last) {
  const Spec& result = op.result().spec();
  std::vector<Buffer> inputs;
  std::vector<int> repeats;
  for (const Value operand : op.operands) {
    Shape aligned = operand.shape();
    aligned.insert(aligned.begin(), result.shape.size() - aligned.size(), 1);
    const std::optional<int> repeat = row_repeat(aligned, result.shape);
    inputs.push_back(lower(repeat ? operand : broadcast_to(operand, result.shape)));
    repeats.push_back(repeat.value_or(1));
  }
  Expression expression = emit::loading(result, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) expression.operands[i].repeat = repeats[i];
  last.b = inputs.size() > 1 ? 1 : 0;
  expression.code[expression.size++] = last;
  return emit::evaluate(lower.kernels(), expression, inputs, result);
}

LoweringRule instruction(Opcode opcode) {
  return [opcode](Lowering& lower, const Operation& op) { return std::vector{map(lower, op, {.opcode = opcode})}; };
}

LoweringRule of_activation(Opcode opcode) {
  return [opcode](Lowering& lower, const Operation& op) {
    const auto kind = static_cast<int>(activation_named(op.get<std::string>("function")));
    return std::vector{map(lower, op, {.opcode = opcode, .variant = kind})};
  };
}

std::vector<Buffer> lower_full(Lowering& lower, const Operation& op) {
  return {emit::full(lower.kernels(), op.result().spec(), op.get<float>("value"))};
}

std::vector<Buffer> lower_cast(Lowering& lower, const Operation& op) {
  return {emit::stretched(lower(op["x"]), op.result().spec(), 1)};
}

// Merging the maps draws the mask again in the backward pass instead of storing it.
std::vector<Buffer> lower_dropout_mask(Lowering& lower, const Operation& op) {
  const Spec& spec = op.result().spec();
  const Buffer cursor = lower.surroundings().cursor;
  Expression mask = emit::loading(spec, {cursor});
  mask.code[0] = {.opcode = Opcode::dropout_mask,
                  .operand = 0,
                  .variant = op.integer("site"),
                  .period = static_cast<int>(spec.rows() / spec.shape[0]),
                  .constant = op.get<float>("rate")};
  return {emit::evaluate(lower.kernels(), mask, {cursor}, spec)};
}

std::vector<Buffer> lower_step_mask(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Spec& mask = op.result().spec();
  const Buffer lengths = lower(op["lengths"]);
  const int period = mask.rows() / lengths.rows();
  const Buffer steps = emit::apply(graph, mask, {}, {.opcode = Opcode::step, .period = period});
  const Buffer limits = emit::stretched(lengths, mask.with_type(lengths.type()), period);
  return {emit::apply(graph, mask, {steps, limits}, {.opcode = Opcode::less, .a = 0, .b = 1})};
}

std::vector<Buffer> lower_relu_keeping_signs(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer y = map(lower, op, {.opcode = Opcode::activate, .variant = static_cast<int>(Activation::relu)});
  const Spec bytes{DType::u8, {y.rows(), y.layout().packs()}};
  const Buffer signs = graph.compute(portable(PackSigns{y.layout(), bytes.layout()}), {y}, bytes);
  return {with_gradient(lower(op["x"]), y, [&lower, y, signs](Buffer dy) {
    Expression slopes = emit::loading(y.spec(), {signs});
    slopes.code[0].opcode = Opcode::sign;
    return lower(lower.input(dy) * lower.input(emit::evaluate(y.graph(), slopes, {signs}, y.spec())));
  })};
}

}  // namespace

LoweringRules elementwise_rules() {
  return {
      {"full", lower_full},
      {"cast", lower_cast},
      {"dropout_mask", lower_dropout_mask},
      {"step_mask", lower_step_mask},
      {"with_gradient", [](Lowering& lower, const Operation& op) { return std::vector{lower(op["y"])}; }},
      {"activation", of_activation(Opcode::activate)},
      {"activation_slope", of_activation(Opcode::slope)},
      {"relu_keeping_signs", lower_relu_keeping_signs},
      {"exp", instruction(Opcode::exp)},
      {"log", instruction(Opcode::log)},
      {"softplus", instruction(Opcode::softplus)},
      {"add", instruction(Opcode::add)},
      {"subtract", instruction(Opcode::subtract)},
      {"multiply", instruction(Opcode::multiply)},
      {"divide", instruction(Opcode::divide)},
      {"weigh", instruction(Opcode::weigh)},
      {"less", instruction(Opcode::less)},
  };
}

}  // namespace lockstep
