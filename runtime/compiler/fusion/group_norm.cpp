#include "kernels/group_norm/group_norm.cuh"

#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {

Value bias_into_group_norm(const Operation& op, const ReadCounts& reads) {
  if (!op.is("group_norm") || op["shift"]) return {};
  const Value x = op["x"];
  if (!reads.is_sole_read_of(x, "convolution") && !reads.is_sole_read_of(x, "transposed_convolution")) return {};
  const Operation& convolution = x.producer();
  if (!convolution["bias"]) return {};
  Graph& graph = *op.graph;
  const Value plain = graph.in_layer(convolution.layer, [&] {
    return graph.add(*convolution.kind, {convolution["image"], convolution["weight"], {}}, convolution.attributes)
        .result();
  });
  return graph.add(*op.kind, {plain, op["weight"], op["bias"], op["lengths"], convolution["bias"]}, op.attributes)
      .result();
}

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
