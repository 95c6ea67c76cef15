#include "layers/ops/softmax.hpp"

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/softmax/softmax.cuh"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {
namespace {

Value normalized(Value logits, bool takes_log) {
  return logits.graph().compute(portable(Softmax{logits.layout(), logits.layout(), takes_log ? 1 : 0}), {logits},
                                logits.spec());
}

}  // namespace

Value softmax(Value logits) {
  const Value y = normalized(logits, false);
  return with_gradient(logits, y, [y](Value dy) { return y * (dy - sum_columns(dy * y)); });
}

Value log_softmax(Value logits) {
  const Value y = normalized(logits, true);
  return with_gradient(logits, y, [y](Value dy) { return dy - exp(y) * sum_columns(dy); });
}

Score softmax_cross_entropy(Value logits, Value target, Value weight) {
  Graph& graph = logits.graph();
  const Spec per_row = logits.spec().with_cols(1).with_type(DType::f32);
  if (logits.cols() < 2) refuse("softmax_cross_entropy needs at least 2 outputs; for 1, use sigmoid_cross_entropy");
  if (weight.spec() != per_row || target.shape() != (target.type() == DType::i32 ? per_row.shape : logits.shape())) {
    refuse("softmax_cross_entropy cannot combine logits {}, target {} and weight {}", to_text(logits.shape()),
           to_text(target.shape()), to_text(weight.shape()));
  }
  const bool training = graph.options().training;
  const Value terms = graph.temporary(per_row);
  // While training, the same pass over the logits yields their gradient.
  const Value extra = graph.temporary(training ? logits.spec().with_type(graph.compute_type()) : per_row);
  const SoftmaxLoss loss{logits.layout(), target.layout(), extra.layout(), training ? 1 : 0};
  graph.add(portable(loss), {logits, target, weight}, {terms, extra});
  if (loss.can_work_in_place()) graph.tensor(extra).may_overwrite = logits;
  graph.define_gradient({logits}, {terms}, [=](Gradients& gradients) {
    const Value dy = gradients.of(terms);
    gradients.add(logits, [&] { return gradients.is_seed(dy) ? extra : extra * dy; });
  });
  return {terms, training ? Value{} : extra};
}

}  // namespace lockstep
