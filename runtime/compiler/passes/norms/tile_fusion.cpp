#include "runtime/compiler/passes/norms/tile_fusion.hpp"

#include "kernels/convolution/tiles.hpp"
#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// For the first of the node's `inputs` that it is the first to read, and that a convolution in tiles can make.
std::optional<Tiles> tiles_of(const Node& node, const std::vector<int>& inputs) {
  for (const int input : inputs) {
    const Buffer product = node.inputs[input];
    const auto* convolution = routine_of<ConvolutionRoutine>(writer(product));
    if (convolution == nullptr || product.cols() % kPack != 0 || readers(product).front() != &node ||
        std::ranges::count(node.inputs, product) > 1)
      continue;
    if (std::optional<Tiles> tiles = tiles_for(convolution->problem(), product.graph().target().gpu)) {
      tiles->pass_buffer = input;
      return tiles;
    }
  }
  return std::nullopt;
}

// Those that a pass reads row by row.
std::vector<int> inputs_of(const NormGradientPass& pass) {
  std::vector<int> inputs;
  pass.for_each_norm([&](int norm) { inputs.push_back(pass.x_buffer(norm)); });
  for (int term = 1; term <= pass.incoming.plain; ++term) inputs.push_back(term);
  return inputs;
}

template <class Body>
void set_parts(Node& node, int count) {
  const Body* found = body_of<Body>(&node);
  if (found == nullptr) return;
  Body body = *found;
  body.parts.count = count;
  node.routine = portable(body);
}

// Each team of the convolution sums one part.
Strips divided_among(const Tiles& tiles, Strips strips, std::span<const Buffer> sums) {
  for (const Buffer value : sums) {
    int64_t& rows = value.graph().storage(value).spec.shape[0];
    rows = rows / strips.parts * tiles.parts();
    for (Node* reader : readers(value)) {
      set_parts<BatchScaling>(*reader, tiles.parts());
      set_parts<RankMoments>(*reader, tiles.parts());
      set_parts<BatchNormTotals>(*reader, tiles.parts());
    }
  }
  strips.parts = tiles.parts();
  return strips;
}

template <class Fused>
void install(Node& node, Fused fused) {
  const Buffer product = node.inputs[fused.tiles.pass_buffer];
  const bool is_needed_later = readers(product).size() > 1;
  std::vector<Buffer> operands = std::exchange(*writer(product), {}).inputs;
  if (fused.tiles.transposes != 0) std::swap(operands[0], operands[1]);
  node.inputs[fused.tiles.pass_buffer] = operands[0];  // holds the place
  node.inputs.insert(node.inputs.begin(), operands.begin(), operands.end());
  if (is_needed_later) {
    fused.tiles.product_buffer = static_cast<int>(node.inputs.size() + node.outputs.size());
    node.outputs.push_back(product);
  }
  node.routine = tiled_routine(fused.tiles, source_of(fused, 0, 0));
}

void fuse_pass(Node& node, bool backwards) {
  const auto tiles_among = [&](const std::vector<int>& inputs) {
    std::optional<Tiles> tiles = tiles_of(node, inputs);
    if (tiles) tiles->backwards = backwards ? 1 : 0;
    return tiles;
  };
  if (const auto* moments = body_of<BatchMoments>(&node)) {
    if (const auto tiles = tiles_among({1}))
      install(node, ConvolveMoments{*tiles, {divided_among(*tiles, moments->strips, node.outputs)}});
  } else if (const auto* normalize = body_of<BatchNormalize>(&node)) {
    if (const auto tiles = tiles_among(normalize->adds != 0 ? std::vector{1, 3} : std::vector{1}))
      install(node, ConvolveNormalize{*tiles, *normalize});
  } else if (const auto* gradient = body_of<BatchNormGradient>(&node)) {
    if (const auto tiles = tiles_among(inputs_of(gradient->pass))) install(node, ConvolveGradient{*tiles, *gradient});
  } else if (const auto* sums = body_of<BatchNormSums>(&node)) {
    const auto tiles = tiles_among(inputs_of(sums->pass));
    if (!tiles) return;
    BatchNormSums body = *sums;
    body.pass.strips = divided_among(*tiles, body.pass.strips, std::span(node.outputs).first(body.pass.norms));
    install(node, ConvolveSums{*tiles, body});
  }
}

}  // namespace

// Each kernel starts where the one before ended, since that part is still in the cache.
void fuse_convolutions_with_norms(KernelGraph& graph) {
  bool backwards = true;
  for (Node& node : graph.nodes()) {
    const std::shared_ptr<const Routine> before = node.routine;
    fuse_pass(node, backwards);
    if (node.routine != before) {
      backwards = !backwards;
    } else if (body_of<BatchNormalize>(&node) != nullptr || body_of<BatchNormGradient>(&node) != nullptr) {
      backwards = backwards || node.lane == Lane::compute;
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace lockstep
