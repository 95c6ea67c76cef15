#include "layers/ops/kinds.hpp"
#include "runtime/compiler/fusion/fusion.hpp"

namespace lockstep {

Value keep_relu_signs(const Operation& op) {
  static const OperationKind kReluKeepingSigns{"relu_keeping_signs", {{"x"}}, like_first_operand};
  constexpr int kWidestWithout = 1024;
  constexpr size_t kSmallest = size_t{32} << 20U;
  if (!op.is("activation") || op.get<std::string>("function") != "relu") return {};
  const Value x = op["x"];
  if (!x.producer().is("linear") || x.cols() <= kWidestWithout || x.spec().bytes() < kSmallest) return {};
  return op.graph->add(kReluKeepingSigns, {x}).result();
}

}  // namespace lockstep
