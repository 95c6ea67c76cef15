#include "layers/catalog/join.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/reshape.hpp"

namespace lockstep::nn {
namespace {

Shape rows_of(Value x) { return {x.shape().begin(), x.shape().end() - 1}; }

// `lead` has the most axes.
void check_fits(const NamedFlow& part, const NamedFlow& lead, Join kind) {
  const Value x = part.flow.values, other = lead.flow.values;
  if (x.type() == DType::i32)
    refuse("'{}' holds tokens; give it a block that starts with an embedding, and join that", part.name);
  const auto refuse_shapes = [&](const char* reason) {
    refuse("'{}' of shape {} cannot be joined with '{}' of shape {}: {}", lead.name, to_text(example_shape(other)),
           part.name, to_text(example_shape(x)), reason);
  };
  if (x.rank() > 2 && x.rank() != other.rank())
    refuse_shapes("one is images and the other sequences; pool one of them first");
  if (x.rank() > 2 && rows_of(x) != rows_of(other)) {
    refuse_shapes(x.rank() == 3 ? "their steps differ; pool one of them first"
                                : "their heights or widths differ; pool or upsample one of them");
  }
  if (kind != Join::concatenate && x.cols() != other.cols())
    refuse_shapes("a sum or a product needs the same number of features or channels");
}

}  // namespace

Flow join(const std::vector<NamedFlow>& parts, Join kind) {
  if (parts.size() == 1) return parts[0].flow;
  const NamedFlow& lead =
      *std::ranges::max_element(parts, {}, [](const NamedFlow& part) { return part.flow.values.rank(); });
  Flow joined = lead.flow;
  std::vector<Value> values;
  for (const NamedFlow& part : parts) {
    check_fits(part, lead, kind);
    const auto [x, lengths] = part.flow;
    if (lengths && lengths != joined.lengths)
      joined.lengths = joined.lengths ? minimum(joined.lengths, lengths) : lengths;
    const Spec shaped = lead.flow.values.spec().with_cols(x.cols());
    values.push_back(spread(cast(x, x.graph().compute_type()), shaped.shape));
  }
  if (kind == Join::concatenate) return joined.with(concatenate(values, -1));
  Value all = values[0];
  for (size_t i = 1; i < values.size(); ++i) all = kind == Join::sum ? all + values[i] : all * values[i];
  return joined.with(all);
}

}  // namespace lockstep::nn
