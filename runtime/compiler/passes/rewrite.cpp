#include "runtime/compiler/passes/rewrite.hpp"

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

namespace lockstep {

// The order matters. Each header says what its rewrite expects of the graph.
void rewrite(KernelGraph& graph) {
  remove_dead_nodes(graph);
  if (has_batch_norms(graph)) {
    fuse_batch_norms(graph);
    recompute_around_norms(graph);
    fuse_convolutions_with_norms(graph);
  }
  fold_relus_into_products(graph);
  merge_maps(graph);
  fuse_dense_stacks(graph);
  fuse_blocks(graph);
  if (graph.target().recomputes) recompute_activations(graph);
  overwrite_spent_inputs(graph);
  interleave_communication(graph);
}

}  // namespace lockstep
