#include "kernels/attention/attention.hpp"

#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

std::vector<Buffer> lower_attention(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer projected = lower.in_compute_type(op["projected"]);
  const Spec& result = op.result().spec();
  const int heads = op.integer("heads");
  const AttentionShape shape{result.type,
                             static_cast<int>(result.shape[0]),
                             static_cast<int>(result.shape[1]),
                             heads,
                             result.cols() / heads,
                             op.integer("causal")};
  const Value lengths = op["lengths"];
  const Buffer steps = emit::full(graph, lengths.spec().with_type(DType::i32), static_cast<float>(shape.steps));
  // Padding comes last, so a causal mask hides it already. An empty sequence sees one step, to have a softmax.
  const auto at_least_one = [&] {
    return cast(lengths + less(lengths, full(lower.graph(), lengths.spec().with_type(DType::f32), 1)), DType::i32);
  };
  const Buffer seen = op.flag("causal") ? steps : lower(at_least_one());
  const Buffer mixed = graph.temporary(result);
  const Buffer log_sums = graph.temporary({DType::f32, {int64_t{shape.batch} * heads * shape.steps, 1}});
  graph.add(attention_routine({shape}, graph.target().gpu), {projected, seen, steps}, {mixed, log_sums});
  return {with_gradient(projected, mixed, [=, &graph](Buffer dy) {
    return graph.compute(attention_routine({shape, true}, graph.target().gpu),
                         {projected, seen, steps, mixed, log_sums, dy}, projected.spec());
  })};
}

}  // namespace

LoweringRules attention_rules() { return {{"attention", lower_attention}}; }

}  // namespace lockstep
