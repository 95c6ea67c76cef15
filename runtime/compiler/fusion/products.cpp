#include "layers/ops/kinds.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {

Value keep_relu_signs(const Operation& op, const ReadCounts& reads) {
  static const OperationKind kKeepingSigns{"product_relu_keeping_signs", {{"x"}}, like_first_operand, plain_relu};
  constexpr int kWidestWithout = 1024;
  constexpr size_t kSmallest = size_t{32} << 20U;
  if (!is_relu(op)) return {};
  const Value x = op["x"];
  if (!reads.is_sole_read_of(x, "linear") || x.cols() <= kWidestWithout || x.spec().bytes() < kSmallest) return {};
  return op.graph->add(kKeepingSigns, {x}).result();
}

Value relu_after_product(const Operation& op, const ReadCounts& reads) {
  static const OperationKind kProductRelu = fused_kind("product_relu", "activation", plain_relu);
  if (!is_relu(op) || !(reads.is_sole_read_of(op["x"], "linear") || reads.is_sole_read_of(op["x"], "convolution")))
    return {};
  return op.graph->add(kProductRelu, op.operands, op.attributes).result();
}

}  // namespace lockstep
