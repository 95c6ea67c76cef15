#include "runtime/compiler/passes/norms/tile_fusion.hpp"

#include <algorithm>
#include <array>

#include "kernels/convolution/tiles.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

// The inputs that a pass reads row by row, in the order in which they are tried.
constexpr std::array kRowWiseInputs{"x", "second_x", "addend", "dy", "second_dy"};

// For the first of those that the node is the first to read, and that a convolution in tiles can make.
std::optional<Tiles> tiles_of(const Uses& uses, const Node& node, bool backwards) {
  const NamedBuffers buffers = node.named();
  for (const char* name : kRowWiseInputs) {
    if (!buffers.contains(name)) continue;
    const Buffer product = buffers.at(name);
    const auto* convolution = routine_of<ConvolutionRoutine>(uses.writer(product));
    if (convolution == nullptr || product.cols() % kPack != 0 || uses.first_reader(product) != &node ||
        std::ranges::count(node.inputs, product) > 1)
      continue;
    if (std::optional<Tiles> tiles = tiles_for(convolution->problem(), product.graph().target().gpu)) {
      tiles->pass_buffer = node.position_of(name);
      tiles->backwards = backwards ? 1 : 0;
      return tiles;
    }
  }
  return std::nullopt;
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
Strips divided_among(const Uses& uses, const Tiles& tiles, Strips strips, const Node& node) {
  for (const auto& [name, value] : node.named()) {
    if (name != "moments" && name != "sums" && name != "second_sums") continue;
    int64_t& rows = value.graph().storage(value).spec.shape.front();
    rows = rows / strips.parts * tiles.parts();
    for (Node* reader : uses.readers(value)) {
      set_parts<BatchScaling>(*reader, tiles.parts());
      set_parts<RankMoments>(*reader, tiles.parts());
      set_parts<BatchNormTotals>(*reader, tiles.parts());
    }
  }
  strips.parts = tiles.parts();
  return strips;
}

template <class Fused>
void install(Uses& uses, Node& node, Fused fused) {
  const Buffer product = node.inputs[fused.tiles.pass_buffer];
  const bool is_needed_later = uses.reader_indices(product).size() > 1;
  Node& convolution = *uses.writer(product);
  const Buffer image = convolution[fused.tiles.transposes != 0 ? "output" : "image"], filter = convolution["filter"];
  uses.change(convolution, [&] { convolution = {}; });
  uses.change(node, [&] {
    node.inputs[fused.tiles.pass_buffer] = image;  // holds the place
    node.inputs.insert(node.inputs.begin(), {image, filter});
    if (is_needed_later) {
      fused.tiles.product_buffer = static_cast<int>(node.inputs.size() + node.outputs.size());
      node.outputs.push_back(product);
    }
    node.routine = tiled_routine(fused.tiles, source_of(fused, 0, 0));
  });
}

void fuse_pass(Uses& uses, Node& node, bool backwards) {
  if (const auto* moments = body_of<BatchMoments>(&node)) {
    if (const auto tiles = tiles_of(uses, node, backwards))
      install(uses, node, ConvolveMoments{*tiles, {divided_among(uses, *tiles, moments->strips, node)}});
  } else if (const auto* normalize = body_of<BatchNormalize>(&node)) {
    if (const auto tiles = tiles_of(uses, node, backwards)) install(uses, node, ConvolveNormalize{*tiles, *normalize});
  } else if (const auto* gradient = body_of<BatchNormGradient>(&node)) {
    if (const auto tiles = tiles_of(uses, node, backwards)) install(uses, node, ConvolveGradient{*tiles, *gradient});
  } else if (const auto* sums = body_of<BatchNormSums>(&node)) {
    const auto tiles = tiles_of(uses, node, backwards);
    if (!tiles) return;
    BatchNormSums body = *sums;
    body.pass.strips = divided_among(uses, *tiles, body.pass.strips, node);
    install(uses, node, ConvolveSums{*tiles, body});
  }
}

}  // namespace

// Each kernel starts where the one before ended, since that part is still in the cache.
void fuse_convolutions_with_norms(KernelGraph& graph) {
  Uses uses(graph);
  bool backwards = true;
  for (Node& node : graph.nodes()) {
    const std::shared_ptr<const Routine> before = node.routine;
    fuse_pass(uses, node, backwards);
    if (node.routine != before) {
      backwards = !backwards;
    } else if (body_of<BatchNormalize>(&node) != nullptr || body_of<BatchNormGradient>(&node) != nullptr) {
      backwards = backwards || node.lane == Lane::compute;
    }
  }
}

}  // namespace lockstep
