#include "layers/ops/attention.hpp"

#include "kernels/attention/attention.hpp"
#include "kernels/core/error.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {
namespace {

AttentionShape shape_of(Value projected, Value lengths, int heads, bool causal) {
  const Shape& shape = projected.shape();
  if (shape.size() != 3 || projected.cols() % 3 != 0 || lengths.shape() != Shape{shape[0], 1})
    refuse("attend cannot combine projections {} and lengths {}", to_text(shape), to_text(lengths.shape()));
  const int width = projected.cols() / 3;
  if (heads < 1 || width % heads != 0) refuse("heads ({}) must divide the input's {} features", heads, width);
  if (width / heads > kWidestHead)
    refuse("a head of {} features is past the limit of {}; use more heads", width / heads, kWidestHead);
  return {projected.type(), static_cast<int>(shape[0]), static_cast<int>(shape[1]), heads, width / heads,
          causal ? 1 : 0};
}

}  // namespace

Value attend(Value projected, Value lengths, int heads, bool causal) {
  Graph& graph = projected.graph();
  projected = cast(projected, graph.compute_type());
  const AttentionShape shape = shape_of(projected, lengths, heads, causal);
  const Spec counts = lengths.spec().with_type(DType::i32);
  const Value steps = full(graph, counts, static_cast<float>(shape.steps));
  // Padding comes last, so a causal mask hides it already. An empty sequence sees one step, to have a softmax.
  const Value seen = causal ? steps : cast(lengths + less(lengths, full(graph, counts, 1)), DType::i32);
  const Value mixed = graph.temporary(projected.spec().with_cols(shape.width()));
  const Value log_sums = graph.temporary({DType::f32, {shape.queries(), 1}});
  graph.add(attention_operation({shape}, graph.options().gpu), {projected, seen, steps}, {mixed, log_sums});
  return with_gradient(projected, mixed, [=, &graph](Value dy) {
    return graph.compute(attention_operation({shape, true}, graph.options().gpu),
                         {projected, seen, steps, mixed, log_sums, dy}, projected.spec());
  });
}

}  // namespace lockstep
