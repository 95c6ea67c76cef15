#include "layers/ops/kinds.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {
namespace {

// `x` seen with shape `view`, its axes put in `order`, and the whole seen with `shape`.
Value rearrange(Value x, const Shape& view, const Axes& order, const Shape& shape) {
  const auto backward = [](const Operation& op, Value dy) {
    const auto& forward = op.get<Shape>("order");
    return rearrange(dy, permuted(op.get<Shape>("view"), forward), inverse_of(forward), op["x"].shape());
  };
  static const OperationKind kRearrange{"rearrange", {{"x", backward}}, from_type_and_shape};
  return x.graph()
      .add(kRearrange, {x}, {{"view", view}, {"order", order}, {"type", x.type()}, {"shape", shape}})
      .result();
}

}  // namespace

Value join_copies(const Operation& op, const ReadCounts& /*reads*/) {
  if (!op.is("reshape") || !op["x"].producer().is("permute")) return {};
  const Operation& permutation = op["x"].producer();
  const Value x = permutation["x"];
  return rearrange(x, x.shape(), permutation.get<Shape>("order"), op.result().shape());
}

}  // namespace lockstep
