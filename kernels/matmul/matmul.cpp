#include "kernels/matmul/matmul.hpp"

#include <fmt/core.h>

namespace lockstep {

std::string MatmulRoutine::name() const {
  return fmt::format("Matmul {}x{}x{} {}{}{}{}", problem_.m, problem_.n, problem_.k, problem_.a.transposed ? 'T' : 'N',
                     problem_.b.transposed ? 'T' : 'N', problem_.bias ? " +bias" : "",
                     problem_.relu   ? " +relu"
                     : problem_.gelu ? " +gelu"
                                     : "");
}

OperandNames MatmulRoutine::operand_names() const {
  OperandNames names{{"a", "b"}, {"c"}};
  if (problem_.bias) names.reads("bias");
  if (problem_.keeps_gelu_input) names.writes("gelu_input");
  return names;
}

}  // namespace lockstep
