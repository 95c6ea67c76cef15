#include "runtime/compiler/passes/passes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "kernels/core/error.hpp"
#include "runtime/compiler/fusion/fusion.hpp"
#include "runtime/compiler/passes/fusion/block_fusion.hpp"
#include "runtime/compiler/passes/fusion/map_fusion.hpp"
#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/norms/norm_fusion.hpp"
#include "runtime/compiler/passes/norms/norm_recomputation.hpp"
#include "runtime/compiler/passes/norms/tile_fusion.hpp"
#include "runtime/compiler/passes/schedule/interleaving.hpp"
#include "runtime/compiler/passes/schedule/overwriting.hpp"
#include "runtime/compiler/passes/schedule/recomputation.hpp"
#include "runtime/compiler/passes/stacks/dense_stacks.hpp"
#include "runtime/compiler/passes/verifier.hpp"

namespace lockstep {
namespace {

struct NamedPass {
  const char* name;
  OperationPass on_operations = nullptr;
  void (*on_kernels)(KernelGraph&) = nullptr;
};

// The order matters. Each header says what its passes expect of the graph.
constexpr std::array kPasses{
    NamedPass{"pool_before_activation", pool_before_activation},
    NamedPass{"keep_relu_signs", keep_relu_signs},
    NamedPass{"relu_after_product", relu_after_product},
    NamedPass{"add_after_batch_norm", add_after_batch_norm},
    NamedPass{"relu_after_batch_norm", relu_after_batch_norm},
    NamedPass{"pool_after_batch_norm", pool_after_batch_norm},
    NamedPass{"bias_into_group_norm", bias_into_group_norm},
    NamedPass{"activation_after_group_norm", activation_after_group_norm},
    NamedPass{"fold_transposes", fold_transposes},
    NamedPass{"join_copies", join_copies},
    NamedPass{"pair_batch_norm_gradients", nullptr, pair_batch_norm_gradients},
    NamedPass{"relu_into_batch_norm_gradient", nullptr, relu_into_batch_norm_gradient},
    NamedPass{"recompute_around_norms", nullptr, recompute_around_norms},
    NamedPass{"fuse_convolutions_with_norms", nullptr, fuse_convolutions_with_norms},
    NamedPass{"merge_maps", nullptr, merge_maps},
    NamedPass{"fuse_dense_stacks", nullptr, fuse_dense_stacks},
    NamedPass{"add_before_layer_norm", nullptr, add_before_layer_norm},
    NamedPass{"add_after_layer_norm_gradient", nullptr, add_after_layer_norm_gradient},
    NamedPass{"gelu_after_product", nullptr, gelu_after_product},
    NamedPass{"sum_rows_in_passing", nullptr, sum_rows_in_passing},
    NamedPass{"recompute_activations", nullptr, recompute_activations},
    NamedPass{"overwrite_spent_inputs", nullptr, overwrite_spent_inputs},
    NamedPass{"interleave_communication", nullptr, interleave_communication},
};

std::atomic<bool> verifies = false;

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names(kPasses.size());
  std::ranges::transform(kPasses, names.begin(), &NamedPass::name);
  return names;
}

void run_passes(Graph& graph, size_t first, const Target& target) {
  for (const NamedPass& pass : kPasses) {
    if (pass.on_operations == nullptr || !target.runs(pass.name)) continue;
    if (run_pass(pass.on_operations, graph, first) && verifies) verify(graph, first, pass.name);
  }
}

void run_passes(KernelGraph& graph) {
  const std::vector<std::string> names = pass_names();
  for (const std::string& name : graph.target().skipped_passes) {
    if (std::ranges::count(names, name) == 0)
      refuse("train.skip_passes has '{}', which is not one of {}", name, fmt::join(names, ", "));
  }
  const auto finish = [&](const char* stage) {
    remove_dead_nodes(graph);
    if (verifies) verify(graph, stage);
  };
  finish("lowering");
  for (const NamedPass& pass : kPasses) {
    if (pass.on_kernels == nullptr || !graph.target().runs(pass.name)) continue;
    pass.on_kernels(graph);
    finish(pass.name);
  }
}

void verify_after_each_pass() { verifies = true; }

}  // namespace lockstep
