#include "kernels/softmax/softmax.cuh"

#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

std::vector<Buffer> lower_softmax(Lowering& lower, const Operation& op) {
  const Buffer x = lower(op["x"]);
  return {
      lower.kernels().compute(portable(Softmax{x.layout(), x.layout(), op.is("log_softmax") ? 1 : 0}), {x}, x.spec())};
}

std::vector<Buffer> lower_cross_entropy(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer logits = lower(op["logits"]), target = lower(op["target"]), weight = lower(op["weight"]);
  const Spec& per_row = op.result().spec();
  const bool training = graph.target().training;
  const Buffer terms = graph.temporary(per_row);
  // While training, the same pass over the logits yields their gradient.
  const Buffer extra = graph.temporary(training ? logits.spec().with_type(graph.compute_type()) : per_row);
  const SoftmaxLoss loss{logits.layout(), target.layout(), extra.layout(), training ? 1 : 0};
  graph.add(portable(loss), {logits, target, weight}, {terms, extra});
  if (loss.can_work_in_place()) graph.storage(extra).may_overwrite = logits;
  graph.define_gradient({logits}, {terms}, [=, &lower](Gradients& gradients) {
    const Buffer dy = gradients.of(terms);
    gradients.add(logits, [&] { return gradients.is_seed(dy) ? extra : lower(lower.input(extra) * lower.input(dy)); });
  });
  return {terms, extra};
}

}  // namespace

LoweringRules softmax_rules() {
  return {{"softmax", lower_softmax}, {"log_softmax", lower_softmax}, {"softmax_cross_entropy", lower_cross_entropy}};
}

}  // namespace lockstep
