#include "layers/ops/softmax.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

// The terms and, in evaluation, the hits.
std::vector<Spec> infer_cross_entropy(const Operation& op) {
  const Value logits = op["logits"], target = op["target"], weight = op["weight"];
  const Spec per_row = logits.spec().with_cols(1).with_type(DType::f32);
  if (logits.cols() < 2) refuse("softmax_cross_entropy needs at least 2 outputs; for 1, use sigmoid_cross_entropy");
  if (weight.spec() != per_row || target.shape() != (target.type() == DType::i32 ? per_row.shape : logits.shape())) {
    refuse("softmax_cross_entropy cannot combine logits {}, target {} and weight {}", to_text(logits.shape()),
           to_text(target.shape()), to_text(weight.shape()));
  }
  return op.graph->options().training ? std::vector{per_row} : std::vector{per_row, per_row};
}

Value as_floats(Value x) { return x.type() == DType::i32 ? cast(x, DType::f32) : x; }

Value through_softmax(const Operation& op, Value dy) { return op.result() * (dy - sum_columns(dy * op.result())); }
Value through_log_softmax(const Operation& op, Value dy) { return dy - exp(op.result()) * sum_columns(dy); }

}  // namespace

OperationKinds softmax_kinds() {
  return {
      {"softmax", {{"x", through_softmax}}, like_first_operand},
      {"log_softmax", {{"x", through_log_softmax}}, like_first_operand},
      {"softmax_cross_entropy", {{"logits"}, {"target"}, {"weight"}}, infer_cross_entropy},
  };
}

Value softmax(Value logits) { return trace("softmax", {as_floats(logits)}); }
Value log_softmax(Value logits) { return trace("log_softmax", {as_floats(logits)}); }

Score softmax_cross_entropy(Value logits, Value target, Value weight) {
  const std::vector<Value>& results =
      trace("softmax_cross_entropy", {as_floats(logits), target, weight}).producer().results;
  return {results[0], results.size() > 1 ? results[1] : Value{}};
}

}  // namespace lockstep
