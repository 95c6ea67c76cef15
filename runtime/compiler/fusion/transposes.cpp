#include <algorithm>

#include "layers/ops/kinds.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {
namespace {

bool swaps_last_axes(const Operation& op) {
  if (!op.is("permute") || op["x"].rank() < 2) return false;
  Shape order = op.get<Shape>("order");
  std::iter_swap(order.end() - 1, order.end() - 2);
  return std::ranges::is_sorted(order);
}

}  // namespace

Value fold_transposes(const Operation& op, const ReadCounts& /*reads*/) {
  if (!op.is("matmul")) return {};
  Attributes attributes = op.attributes;
  const auto folded = [&](const char* operand, const char* flag) {
    const Operation& producer = op[operand].producer();
    if (!swaps_last_axes(producer)) return op[operand];
    attributes[flag] = !op.flag(flag);
    return producer["x"];
  };
  const std::vector operands{folded("a", "transpose_a"), folded("b", "transpose_b")};
  return operands == op.operands ? Value{} : trace("matmul", operands, attributes);
}

}  // namespace lockstep
