#include "layers/graph/operation.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {

Value Operation::operator[](std::string_view operand) const {
  const auto rule = std::ranges::find(kind->operands, operand, &OperandRule::name);
  if (rule == kind->operands.end()) fail("{} has no operand named {}", name(), operand);
  return operands[rule - kind->operands.begin()];
}

const Attribute& Operation::find(std::string_view attribute) const {
  const auto entry = attributes.find(attribute);
  if (entry == attributes.end()) fail("{} has no attribute named {}", name(), attribute);
  return entry->second;
}

}  // namespace lockstep
