#include "runtime/compiler/graph/maps.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep::emit {

Expression loading(const Spec& domain, const std::vector<Buffer>& inputs) {
  Expression expression{};
  expression.domain = domain.layout();
  for (const Buffer input : inputs) {
    expression.code[expression.size++] = {.operand = expression.operand_count};
    expression.operands[expression.operand_count++] = {input.layout(), 1};
  }
  return expression;
}

Buffer evaluate(KernelGraph& graph, const Expression& expression, std::vector<Buffer> inputs, const Spec& result,
                Traversal traversal) {
  return graph.compute(std::make_shared<MapRoutine>(traversal, expression, result.layout()), std::move(inputs), result);
}

Buffer apply(KernelGraph& graph, const Spec& result, const std::vector<Buffer>& inputs, const Instruction& last) {
  Expression expression = loading(result, inputs);
  expression.code[expression.size++] = last;
  return evaluate(graph, expression, inputs, result);
}

Buffer full(KernelGraph& graph, const Spec& spec, float value) {
  return apply(graph, spec, {}, {.opcode = Opcode::constant, .constant = value});
}

Buffer add(Buffer a, Buffer b) {
  const DType type = a.type() == b.type() ? a.type() : DType::f32;
  return apply(a.graph(), a.spec().with_type(type), {a, b}, {.opcode = Opcode::add, .a = 0, .b = 1});
}

Buffer copy(Buffer x) { return stretched(x, x.spec(), 1); }

Buffer cast(Buffer x, DType type) { return x.type() == type ? x : stretched(x, x.spec().with_type(type), 1); }

Buffer working_copy(Buffer x) {
  const Buffer ready = x.graph().storage(x).working_copy;
  return ready ? ready : cast(x, x.graph().compute_type());
}

Buffer stretched(Buffer x, const Spec& result, int repeat) {
  Expression expression = loading(result, {x});
  expression.operands[0].repeat = repeat;
  return evaluate(x.graph(), expression, {x}, result);
}

void assign(Buffer destination, Buffer x) {
  if (destination.shape() != x.shape())
    fail("cannot assign shape {} to shape {}", to_text(x.shape()), to_text(destination.shape()));
  x.graph().add(std::make_shared<MapRoutine>(Traversal::elements, loading(x.spec(), {x}), destination.layout()), {x},
                {destination});
}

Buffer sum_rows(Buffer x, const Shape& shape) {
  const auto sum = [](Buffer rows, const Shape& result) {
    return evaluate(rows.graph(), loading(rows.spec(), {rows}), {rows}, {DType::f32, result}, Traversal::sum_rows);
  };
  // A tall sum into one row goes through partial sums, to use the whole GPU and to keep rounding small.
  constexpr int kRowsPerPart = 512;
  constexpr int kMostParts = 512;
  if (element_count(shape) > x.cols() || x.rows() <= 2 * kRowsPerPart) return sum(x, shape);
  return sum(sum(x, {std::min(x.rows() / kRowsPerPart, kMostParts), x.cols()}), shape);
}

Buffer sum_columns(Buffer x) {
  if (x.cols() == 1) return cast(x, DType::f32);
  return evaluate(x.graph(), loading(x.spec(), {x}), {x}, x.spec().with_cols(1).with_type(DType::f32),
                  Traversal::sum_columns);
}

Buffer sum_parts(Buffer parts, const Shape& shape) {
  const Layout total{DType::f32, 1, parts.cols(), parts.spec().pitch()};
  return parts.graph().compute(sum_of_parts(parts.layout(), total), {parts}, {DType::f32, shape});
}

}  // namespace lockstep::emit
