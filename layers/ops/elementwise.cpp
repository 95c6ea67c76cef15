#include "layers/ops/elementwise.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/map/map.hpp"
#include "kernels/map/signs.cuh"
#include "kernels/matmul/matmul.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/reshape.hpp"

namespace lockstep {
namespace {

// An expression over `domain` that loads each of `inputs` into the register of the same number.
Expression loading(const Spec& domain, const std::vector<Value>& inputs) {
  Expression expression{};
  expression.domain = domain.layout();
  for (const Value input : inputs) {
    expression.code[expression.size++] = {.operand = expression.operand_count};
    expression.operands[expression.operand_count++] = {input.layout(), 1};
  }
  return expression;
}

Value evaluate(Graph& graph, const Expression& expression, std::vector<Value> inputs, const Spec& result,
               Traversal traversal = Traversal::elements) {
  return graph.compute(std::make_shared<MapOperation>(traversal, expression, result.layout()), std::move(inputs),
                       result);
}

Value apply(Graph& graph, const Spec& result, const std::vector<Value>& inputs, const Instruction& last) {
  Expression expression = loading(result, inputs);
  expression.code[expression.size++] = last;
  return evaluate(graph, expression, inputs, result);
}

Value unary(Opcode opcode, Value x, Activation kind = Activation::identity) {
  return apply(x.graph(), x.spec(), {x}, {.opcode = opcode, .variant = static_cast<int>(kind)});
}

// Each row of `x` repeated `repeat` times, and the whole repeated as often as `result` needs.
Value stretched(Value x, const Spec& result, int repeat) {
  Expression expression = loading(result, {x});
  expression.operands[0].repeat = repeat;
  return evaluate(x.graph(), expression, {x}, result);
}

Value sum_rows(Value x, const Shape& shape) {
  const auto sum = [](Value rows, const Shape& result) {
    return evaluate(rows.graph(), loading(rows.spec(), {rows}), {rows}, {DType::f32, result}, Traversal::sum_rows);
  };
  // A tall sum into one row goes through partial sums, to use the whole GPU and to keep rounding small.
  constexpr int kRowsPerPart = 512;
  constexpr int kMostParts = 512;
  if (element_count(shape) > x.cols() || x.rows() <= 2 * kRowsPerPart) return sum(x, shape);
  return sum(sum(x, {std::min(x.rows() / kRowsPerPart, kMostParts), x.cols()}), shape);
}

// Undoes the broadcasting of a binary operation's operand.
Value summed_to(Value gradient, const Spec& operand) {
  if (gradient.cols() != operand.cols()) gradient = sum_columns(gradient);
  if (gradient.rows() == operand.rows()) return reshape(gradient, operand.shape);
  if (operand.rows() == 1) return sum_rows(gradient, operand.shape);
  const int64_t elements = element_count(operand.shape);
  return reshape(sum_rows(reshape(gradient, {gradient.rows() / operand.rows(), elements}), {elements}), operand.shape);
}

Spec broadcast(const Spec& a, const Spec& b) {
  const auto extent = [](const Spec& spec) { return std::tuple(spec.rows(), spec.shape.size(), spec.cols()); };
  const Spec& tall = extent(a) >= extent(b) ? a : b;
  const Spec& other = &tall == &a ? b : a;
  const bool rows_fit =
      other.rows() == 1 || (other.shape.size() <= tall.shape.size() &&
                            std::equal(other.shape.rbegin() + 1, other.shape.rend(), tall.shape.rbegin() + 1));
  if (!rows_fit || (a.cols() != b.cols() && a.cols() != 1 && b.cols() != 1)) {
    refuse("shapes {} and {} do not broadcast", to_text(a.shape), to_text(b.shape));
  }
  Spec result = tall.with_cols(std::max(a.cols(), b.cols()));
  const auto is_whole_bf16 = [&](const Spec& spec) { return spec.type == DType::bf16 && spec.shape == result.shape; };
  const auto is_whole_f32 = [&](const Spec& spec) { return spec.type == DType::f32 && spec.shape == result.shape; };
  const bool narrow = (is_whole_bf16(a) || is_whole_bf16(b)) && !(is_whole_f32(a) || is_whole_f32(b));
  result.type = narrow ? DType::bf16 : DType::f32;
  return result;
}

// From the result's gradient and the result to an operand's gradient, before broadcasting is undone.
using Partial = std::function<Value(Value dy, Value y)>;

Value binary(Opcode opcode, Value a, Value b, const Partial& for_a, const Partial& for_b) {
  const Value y = apply(a.graph(), broadcast(a.spec(), b.spec()), {a, b}, {.opcode = opcode, .a = 0, .b = 1});
  a.graph().define_gradient({for_a ? a : Value{}, for_b ? b : Value{}}, {y}, [=](Gradients& gradients) {
    if (for_b) gradients.add(b, [&] { return summed_to(for_b(gradients.of(y), y), b.spec()); });
    if (for_a) gradients.add(a, [&] { return summed_to(for_a(gradients.of(y), y), a.spec()); });
  });
  return y;
}

bool is_large_product(Value x) {
  const Node* producer = x.cols() > 1024 && x.spec().bytes() >= size_t{32} << 20U ? x.graph().producer(x) : nullptr;
  return producer != nullptr && dynamic_cast<const MatmulOperation*>(producer->operation.get()) != nullptr;
}

// A bit for each element, so that a wide layer's output can make way for its own gradient. Returns how to read them.
std::function<Value()> kept_signs(Value y) {
  Graph& graph = y.graph();
  const Spec bytes{DType::u8, {y.rows(), y.layout().packs()}};
  const Value signs = graph.compute(portable(PackSigns{y.layout(), bytes.layout()}), {y}, bytes);
  Expression expression = loading(y.spec(), {signs});
  expression.code[0].opcode = Opcode::sign;
  return [=, &graph] { return evaluate(graph, expression, {signs}, y.spec()); };
}

Value unchanged(Value dy, Value /*y*/) { return dy; }
Value scalar_beside(Value x, float value) { return full(x.graph(), x.spec(), value); }

}  // namespace

Value full(Graph& graph, const Spec& spec, float value) {
  return apply(graph, spec, {}, {.opcode = Opcode::constant, .constant = value});
}

Value cast(Value x, DType type) {
  if (x.type() == type) return x;
  return with_gradient(x, stretched(x, x.spec().with_type(type), 1), [](Value dy) { return dy; });
}

Value working_copy(Value x) {
  const Value ready = x.graph().tensor(x).working_copy;
  const DType type = x.graph().compute_type();
  return ready ? ready : x.type() == type ? x : stretched(x, x.spec().with_type(type), 1);
}

void assign(Value destination, Value x) {
  if (destination.shape() != x.shape())
    refuse("cannot assign shape {} to shape {}", to_text(x.shape()), to_text(destination.shape()));
  x.graph().add(std::make_shared<MapOperation>(Traversal::elements, loading(x.spec(), {x}), destination.layout()), {x},
                {destination});
}

Value operator+(Value a, Value b) { return binary(Opcode::add, a, b, unchanged, unchanged); }

Value operator-(Value a, Value b) {
  return binary(Opcode::subtract, a, b, unchanged, [](Value dy, Value) { return dy * -1; });
}

Value operator*(Value a, Value b) {
  return binary(
      Opcode::multiply, a, b, [b](Value dy, Value) { return dy * b; }, [a](Value dy, Value) { return dy * a; });
}

Value operator/(Value a, Value b) {
  return binary(
      Opcode::divide, a, b, [b](Value dy, Value) { return dy / b; },
      [b](Value dy, Value y) { return dy * y / b * -1; });
}

Value operator+(Value a, float b) { return a + scalar_beside(a, b); }
Value operator*(Value a, float b) { return a * scalar_beside(a, b); }

Value weigh(Value weight, Value x) {
  return binary(Opcode::weigh, weight, x, nullptr, [weight](Value dy, Value) { return weigh(weight, dy); });
}

Value less(Value a, Value b) { return binary(Opcode::less, a, b, nullptr, nullptr); }

Value activation(Activation kind, Value x) {
  if (kind == Activation::identity) return x;
  const Value y = unary(Opcode::activate, x, kind);
  y.graph().tensor(y).origin = Activated{kind, x};
  if (kind == Activation::relu && is_large_product(x))
    return with_gradient(x, y, [slope = kept_signs(y)](Value dy) { return dy * slope(); });
  return with_gradient(x, y,
                       [=](Value dy) { return dy * unary(Opcode::slope, slope_needs_input(kind) ? x : y, kind); });
}

Value exp(Value x) {
  const Value y = unary(Opcode::exp, x);
  return with_gradient(x, y, [y](Value dy) { return dy * y; });
}

Value log(Value x) {
  return with_gradient(x, unary(Opcode::log, x), [x](Value dy) { return dy / x; });
}

Value softplus(Value x) {
  return with_gradient(x, unary(Opcode::softplus, x),
                       [x](Value dy) { return dy * activation(Activation::sigmoid, x); });
}

Value dropout(Value x, float rate, Value cursor, int site) {
  if (!(rate >= 0 && rate < 1)) refuse("a dropout rate must be at least 0 and below 1, not {}", rate);
  if (rate == 0 || !x.graph().options().training) return x;
  Expression mask = loading(x.spec(), {cursor});
  mask.code[0] = {.opcode = Opcode::dropout_mask,
                  .operand = 0,
                  .variant = site,
                  .period = static_cast<int>(x.rows() / x.shape()[0]),
                  .constant = rate};
  // Fusion draws the mask again in the backward pass instead of storing it.
  return x * evaluate(x.graph(), mask, {cursor}, x.spec());
}

Value spread(Value x, const Shape& shape) {
  const Spec result{x.type(), shape};
  if (x.shape() == shape) return x;
  if (x.shape().size() != 2 || x.rows() != shape[0] || (x.cols() != 1 && x.cols() != result.cols())) {
    refuse("cannot spread shape {} over {}", to_text(x.shape()), to_text(shape));
  }
  return with_gradient(x, stretched(x, result, result.rows() / x.rows()),
                       [x](Value dy) { return sum_per_example(dy.cols() == x.cols() ? dy : sum_columns(dy)); });
}

Value step_mask(Value lengths, const Shape& rows) {
  const Spec mask = Spec{DType::f32, rows}.with_cols(1);
  const Value steps =
      apply(lengths.graph(), mask, {}, {.opcode = Opcode::step, .period = mask.rows() / lengths.rows()});
  return less(steps, spread(lengths, mask.shape));
}

Value sum_per_example(Value x) {
  const Shape shape{x.shape()[0], x.cols()};
  return with_gradient(x, sum_rows(x, shape), [x](Value dy) { return spread(dy, x.shape()); });
}

Value sum_columns(Value x) {
  if (x.cols() == 1) return cast(x, DType::f32);
  const Value y = evaluate(x.graph(), loading(x.spec(), {x}), {x}, x.spec().with_cols(1).with_type(DType::f32),
                           Traversal::sum_columns);
  return with_gradient(x, y, [x](Value dy) { return stretched(dy, x.spec().with_type(dy.type()), 1); });
}

Value sum_all_rows(Value x) {
  return with_gradient(x, sum_rows(x, {x.cols()}),
                       [x](Value dy) { return stretched(dy, x.spec().with_type(dy.type()), 1); });
}

}  // namespace lockstep
