#include "layers/ops/linear.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"
#include "layers/ops/reshape.hpp"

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

// The attributes say which operands are read with their last two axes swapped.
Value product(Value a, bool transpose_a, Value b, bool transpose_b) {
  return trace("matmul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

std::vector<Spec> infer_matmul(const Operation& op) {
  Shape a = op["a"].shape(), b = op["b"].shape();
  if (a.size() < 2 || b.size() < 2) refuse("matmul needs matrices, not shapes {} and {}", to_text(a), to_text(b));
  if (op.flag("transpose_a")) std::iter_swap(a.end() - 1, a.end() - 2);
  if (op.flag("transpose_b")) std::iter_swap(b.end() - 1, b.end() - 2);
  if (a.back() != b.rbegin()[1]) refuse("matmul cannot multiply shapes {} and {}", to_text(a), to_text(b));
  Shape shape = broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a.rbegin()[1], b.back()});
  return {{op.graph->compute_type(), shape}};
}

Value to_left(const Operation& op, Value dy) {
  const bool turned = op.flag("transpose_b");
  return sum_to(op.flag("transpose_a") ? product(op["b"], turned, dy, true) : product(dy, false, op["b"], !turned),
                op["a"].shape());
}

Value to_right(const Operation& op, Value dy) {
  const bool turned = op.flag("transpose_a");
  return sum_to(op.flag("transpose_b") ? product(dy, true, op["a"], turned) : product(op["a"], !turned, dy, false),
                op["b"].shape());
}

}  // namespace

OperationKinds linear_kinds() {
  return {
      {"linear", {{"x"}, {"weight"}, {"bias"}}, infer_linear},
      {"matmul", {{"a", to_left}, {"b", to_right}}, infer_matmul},
  };
}

// One matrix for all is a single product, backward too.
Value matmul(Value a, Value b) {
  const bool is_shared = b.rank() == 2 && a.rank() >= 2 && a.cols() == b.rows();
  return is_shared ? linear(a, transpose(b)) : product(a, false, b, false);
}

Value linear(Value x, Value weight, Value bias, const LinearOptions& options) {
  return trace("linear", {x, weight, bias}, {{"groups", options.groups}, {"float_output", options.float_output}});
}

}  // namespace lockstep
