#include "layers/ops/attention.hpp"

#include "kernels/attention/shape.cuh"
#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_attention(const Operation& op) {
  const Value projected = op["projected"], lengths = op["lengths"];
  const Shape& shape = projected.shape();
  const int heads = op.integer("heads");
  if (shape.size() != 3 || projected.cols() % 3 != 0 || lengths.shape() != Shape{shape[0], 1})
    refuse("attend cannot combine projections {} and lengths {}", to_text(shape), to_text(lengths.shape()));
  const int width = projected.cols() / 3;
  if (heads < 1 || width % heads != 0) refuse("heads ({}) must divide the input's {} features", heads, width);
  if (width / heads > kWidestHead)
    refuse("a head of {} features is past the limit of {}; use more heads", width / heads, kWidestHead);
  return {{op.graph->compute_type(), {shape[0], shape[1], width}}};
}

}  // namespace

OperationKinds attention_kinds() { return {{"attention", {{"projected"}, {"lengths"}}, infer_attention}}; }

Value attend(Value projected, Value lengths, int heads, bool causal) {
  return trace("attention", {projected, lengths}, {{"heads", heads}, {"causal", causal}});
}

}  // namespace lockstep
