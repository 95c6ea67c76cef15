#include "kernels/matmul/matmul.hpp"

#include "layers/ops/elementwise.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// With a matrix for each of the result's.
Value for_each_product(Value operand, Shape result) {
  std::copy(operand.shape().end() - 2, operand.shape().end(), result.end() - 2);
  return broadcast_to(cast(operand, operand.graph().compute_type()), result);
}

MatmulOperand matrices(const Spec& spec, bool transposed) {
  return {spec.pitch(), transposed, spec.shape.rbegin()[1] * spec.pitch()};
}

Value as_linear(const Operation& op) {
  const Value a = op.flag("transpose_a") ? transpose(op["a"]) : op["a"];
  const Value b = op.flag("transpose_b") ? op["b"] : transpose(op["b"]);
  return reshape(linear(a, reshape(b, {b.rows(), b.cols()})), op.result().shape());
}

std::vector<Buffer> lower_matmul(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Spec& result = op.result().spec();
  const auto rows = static_cast<int>(result.shape.rbegin()[1]);
  // The operation's own rules cover all that is traced here.
  return {graph.without_gradients([&] {
    if (result.rows() == rows) return lower(as_linear(op));
    const Buffer a = lower(for_each_product(op["a"], result.shape));
    const Buffer b = lower(for_each_product(op["b"], result.shape));
    // The product leaves the rows' padding unwritten, so a copy must follow if there is any.
    const bool fills_rows = result.cols() % kPack == 0;
    const Spec product = fills_rows ? result : result.with_type(DType::f32);
    const MatmulProblem problem{.m = rows,
                                .n = result.cols(),
                                .k = static_cast<int>(a.shape().rbegin()[op.integer("transpose_a")]),
                                .a = matrices(a.spec(), op.flag("transpose_a")),
                                .b = matrices(b.spec(), op.flag("transpose_b")),
                                .c = matrices(product, false),
                                .input_type = a.type(),
                                .output_type = product.type,
                                .groups = result.rows() / rows};
    const Buffer y = graph.temporary(product);
    graph.add(std::make_shared<MatmulRoutine>(problem), {{"a", a}, {"b", b}, {"c", y}});
    return fills_rows ? y : emit::stretched(y, result, 1);
  })};
}

}  // namespace

LoweringRules matmul_rules() { return {{"matmul", lower_matmul}}; }

}  // namespace lockstep
