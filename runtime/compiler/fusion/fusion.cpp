#include "runtime/compiler/fusion/fusion.hpp"

#include <array>

namespace lockstep {

void fuse_operations(Graph& graph, size_t first, const Target& target) {
  using Named = std::pair<const char*, Value (*)(const Operation&)>;
  static constexpr std::array kPasses{Named{"pool_before_activation", pool_before_activation},
                                      Named{"keep_relu_signs", keep_relu_signs},
                                      Named{"fold_transposes", fold_transposes}, Named{"join_copies", join_copies}};
  for (const auto& [name, pass] : kPasses) {
    if (target.runs(name)) graph.rewrite(first, pass);
  }
}

}  // namespace lockstep
