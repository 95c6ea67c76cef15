#include "layers/ops/elementwise.hpp"

#include <algorithm>

#include "kernels/core/portable.hpp"
#include "kernels/map/exact.cuh"
#include "kernels/map/lengths.cuh"
#include "runtime/compiler/graph/copies.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// An operation's operands, and how a kernel reads each as if it had the result's shape.
struct Broadcast {
  std::vector<Buffer> inputs;
  std::vector<Operand> operands;

  Broadcast(Lowering& lower, const Operation& op) {
    const Shape& whole = op.result().shape();
    for (const Value operand : op.operands) {
      Shape aligned = operand.shape();
      aligned.insert(aligned.begin(), whole.size() - aligned.size(), 1);
      const std::optional<int> repeat = row_repeat(aligned, whole);
      inputs.push_back(repeat ? lower(operand) : emit::repeat(emit::reshape(lower(operand), aligned), whole));
      operands.push_back({inputs.back().layout(), repeat.value_or(1)});
    }
  }
};

// The operands are in the first registers.
Buffer map(Lowering& lower, const Operation& op, std::initializer_list<Instruction> code) {
  const Broadcast read(lower, op);
  Expression expression = emit::loading(op.result().spec(), read.inputs);
  std::ranges::copy(read.operands, expression.operands);
  for (const Instruction& next : code) expression.code[expression.size++] = next;
  return emit::evaluate(lower.kernels(), expression, read.inputs, op.result().spec());
}

Buffer map_exactly(Lowering& lower, const Operation& op, ExactOpcode opcode, int constant = 0) {
  const Broadcast read(lower, op);
  ExactMap body{opcode, op.result().spec().layout(), constant, static_cast<int>(read.inputs.size()), {}};
  std::ranges::copy(read.operands, body.operands);
  return lower.kernels().compute(portable(body), read.inputs, op.result().spec());
}

LoweringRule instruction(Opcode opcode) {
  return [opcode](Lowering& lower, const Operation& op) {
    return std::vector{map(lower, op, {{.opcode = opcode, .b = arity(opcode) - 1}})};
  };
}

LoweringRule instruction(ExactOpcode opcode) {
  return [opcode](Lowering& lower, const Operation& op) { return std::vector{map_exactly(lower, op, opcode)}; };
}

LoweringRule instruction(Opcode of_floats, ExactOpcode of_integers) {
  return [=](Lowering& lower, const Operation& op) {
    const bool is_whole = std::ranges::all_of(op.operands, [](Value x) { return x.type() == DType::i32; });
    return (is_whole ? instruction(of_integers) : instruction(of_floats))(lower, op);
  };
}

std::vector<Buffer> lower_where(Lowering& lower, const Operation& op) {
  if (op.result().type() == DType::i32) return {map_exactly(lower, op, ExactOpcode::where)};
  return {map(lower, op, {{Opcode::when, 0, 1}, {Opcode::unless, 0, 2}, {Opcode::add, 3, 4}})};
}

std::vector<Buffer> lower_integer(Lowering& lower, const Operation& op) {
  return {map_exactly(lower, op, ExactOpcode::constant, op.integer("value"))};
}

// The first operand, in a buffer that has a gradient of its own. Integers have none.
std::vector<Buffer> lower_copy(Lowering& lower, const Operation& op) {
  const Buffer x = lower(op.operands.front());
  return {x.type() == DType::i32 ? x : emit::copy(x)};
}

LoweringRule of_activation(Opcode opcode) {
  return [opcode](Lowering& lower, const Operation& op) {
    const auto kind = static_cast<int>(activation_named(op.get<std::string>("function")));
    return std::vector{map(lower, op, {{.opcode = opcode, .variant = kind}})};
  };
}

std::vector<Buffer> lower_full(Lowering& lower, const Operation& op) {
  return {emit::full(lower.kernels(), op.result().spec(), op.get<float>("value"))};
}

// Merged maps skip the store between them, so rounding to an integer is an instruction.
std::vector<Buffer> lower_cast(Lowering& lower, const Operation& op) {
  if (op.result().type() == DType::i32) return {map(lower, op, {{.opcode = Opcode::truncate}})};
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

std::vector<Buffer> lower_full_lengths(Lowering& lower, const Operation& op) {
  const FullLengths body{op.result().rows(), op.integer("value")};
  return {lower.kernels().compute(portable(body), {lower.surroundings().cursor}, op.result().spec())};
}

// For a composite whose gradient is cheaper than those of its parts.
std::vector<Buffer> lower_under_own_gradient(Lowering& lower, const Operation& op) {
  return {lower.kernels().without_gradients([&] { return lower(op.kind->decompose(op)); })};
}

}  // namespace

LoweringRules elementwise_rules() {
  return {
      {"full", lower_full},
      {"cast", lower_cast},
      {"dropout_mask", lower_dropout_mask},
      {"step_mask", lower_step_mask},
      {"full_lengths", lower_full_lengths},
      {"exact_gelu", lower_under_own_gradient},
      {"with_gradient", lower_copy},
      {"stop_gradient", lower_copy},
      {"activation", of_activation(Opcode::activate)},
      {"activation_slope", of_activation(Opcode::slope)},
      {"exp", instruction(Opcode::exp)},
      {"log", instruction(Opcode::log)},
      {"softplus", instruction(Opcode::softplus)},
      {"abs", instruction(Opcode::abs)},
      {"sqrt", instruction(Opcode::sqrt)},
      {"rsqrt", instruction(Opcode::rsqrt)},
      {"sin", instruction(Opcode::sin)},
      {"cos", instruction(Opcode::cos)},
      {"erf", instruction(Opcode::erf)},
      {"divide", instruction(Opcode::divide)},
      {"power", instruction(Opcode::power)},
      {"weigh", instruction(Opcode::weigh)},
      {"add", instruction(Opcode::add, ExactOpcode::add)},
      {"subtract", instruction(Opcode::subtract, ExactOpcode::subtract)},
      {"multiply", instruction(Opcode::multiply, ExactOpcode::multiply)},
      {"maximum", instruction(Opcode::maximum, ExactOpcode::maximum)},
      {"minimum", instruction(Opcode::minimum, ExactOpcode::minimum)},
      {"less", instruction(Opcode::less, ExactOpcode::less)},
      {"equal", instruction(ExactOpcode::equal)},
      {"floor_divide", instruction(ExactOpcode::floor_divide)},
      {"remainder", instruction(ExactOpcode::remainder)},
      {"arange", instruction(ExactOpcode::column)},
      {"full_of_integer", lower_integer},
      {"where", lower_where},
  };
}

}  // namespace lockstep
