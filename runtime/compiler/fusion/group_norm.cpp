#include "kernels/group_norm/group_norm.cuh"

#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {

Value activation_after_group_norm(const Operation& op, const ReadCounts& reads) {
  if (!op.is("activation") || !reads.is_sole_read_of(op["x"], "group_norm")) return {};
  const Operation& norm = op["x"].producer();
  const auto& function = op.get<std::string>("function");
  const bool is_plain = activation_named(norm.get<std::string>("function")) == Activation::identity;
  if (!is_plain || !GroupNormShape::can_apply(activation_named(function))) return {};
  Attributes attributes = norm.attributes;
  attributes["function"] = function;
  return op.graph->add(*norm.kind, norm.operands, attributes).result();
}

}  // namespace lockstep
