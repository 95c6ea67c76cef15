#include "runtime/rewrite/rewrite.hpp"

#include "runtime/rewrite/block_fusion.hpp"
#include "runtime/rewrite/dead_nodes.hpp"
#include "runtime/rewrite/interleaving.hpp"
#include "runtime/rewrite/map_fusion.hpp"
#include "runtime/rewrite/norms/norm_fusion.hpp"
#include "runtime/rewrite/norms/norm_recomputation.hpp"
#include "runtime/rewrite/norms/tile_fusion.hpp"
#include "runtime/rewrite/overwriting.hpp"
#include "runtime/rewrite/recomputation.hpp"
#include "runtime/rewrite/stacks/dense_stacks.hpp"

namespace lockstep {

// The order matters. Each header says what its rewrite expects of the graph.
void rewrite(Graph& graph) {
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
  if (graph.options().recomputes) recompute_activations(graph);
  overwrite_spent_inputs(graph);
  interleave_communication(graph);
}

}  // namespace lockstep
