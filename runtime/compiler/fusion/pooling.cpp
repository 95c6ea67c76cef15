#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "layers/ops/kinds.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {
namespace {

Value pool_first(const Operation& op) {
  const Value image = op["image"], bias = op["bias"];
  const Value whole = convolve(image, op["weight"], {}, window_of(op, image.shape()), op.integer("groups"));
  const Value pooled = max_pool(whole, window_of(op, whole.shape(), "pool_"));
  return activation(activation_named(op.get<std::string>("function")),
                    cast(bias ? pooled + bias : pooled, op.result().type()));
}

}  // namespace

Value pool_before_activation(const Operation& op, const ReadCounts& /*reads*/) {
  static const OperationKind kPooledConvolution{
      "pooled_convolution", {{"image"}, {"weight"}, {"bias"}}, from_type_and_shape, pool_first};
  if (!op.is("max_pool")) return {};
  const Operation& before = op["image"].producer();
  const bool is_activated = before.is("activation");
  const Activation kind = is_activated ? activation_named(before.get<std::string>("function")) : Activation::identity;
  const Operation& convolution = is_activated ? before["x"].producer() : before;
  if (!convolution.is("convolution") || !is_monotonic(kind)) return {};
  Attributes attributes = convolution.attributes;
  for (const auto& [name, value] : op.attributes) attributes["pool_" + name] = value;
  attributes.insert({{"function", name_of(kind)}, {"type", op.result().type()}, {"shape", op.result().shape()}});
  return op.graph->add(kPooledConvolution, convolution.operands, attributes).result();
}

}  // namespace lockstep
