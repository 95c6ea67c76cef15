#include "kernels/batch_norm/normalize.cuh"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "layers/ops/kinds.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {

Value add_after_batch_norm(const Operation& op, const ReadCounts& reads) {
  static const OperationKind kBatchNormAdd =
      fused_kind("batch_norm_add", "add", [](const Operation& sum) { return sum["a"] + sum["b"]; });
  if (!op.is("add") || op["a"].spec() != op["b"].spec()) return {};
  const bool is_a = reads.is_sole_read_of(op["a"], "batch_norm"), is_b = reads.is_sole_read_of(op["b"], "batch_norm");
  if (!is_a && !is_b) return {};
  const bool takes_a = is_a && (!is_b || op["a"].id() < op["b"].id());
  const Attributes roles{{"norm", takes_a ? "a" : "b"}, {"addend", takes_a ? "b" : "a"}, {"adds_norm", is_a && is_b}};
  return op.graph->add(kBatchNormAdd, op.operands, roles).result();
}

Value relu_after_batch_norm(const Operation& op, const ReadCounts& reads) {
  static const OperationKind kBatchNormRelu = fused_kind("batch_norm_relu", "activation", plain_relu);
  if (!is_relu(op) ||
      !(reads.is_sole_read_of(op["x"], "batch_norm") || reads.is_sole_read_of(op["x"], "batch_norm_add")))
    return {};
  return op.graph->add(kBatchNormRelu, op.operands, op.attributes).result();
}

Value pool_after_batch_norm(const Operation& op, const ReadCounts& reads) {
  static const OperationKind kBatchNormPool{"batch_norm_pool", {{"x"}}, from_type_and_shape, [](const Operation& pool) {
                                              return max_pool(plain_relu(pool), window_of(pool, pool["x"].shape()));
                                            }};
  if (!op.is("max_pool") || !reads.is_sole_read_of(op["image"], "batch_norm_relu")) return {};
  const Value x = op["image"].producer()["x"];
  if (!x.producer().is("batch_norm") || x.producer()["lengths"] ||
      window_of(op, x.shape()).taps() > BatchNormalizePool::kMostTaps)
    return {};
  Attributes attributes = op.attributes;
  attributes.insert({{"type", op.result().type()}, {"shape", op.result().shape()}});
  return op.graph->add(kBatchNormPool, {x}, attributes).result();
}

}  // namespace lockstep
