#include "runtime/compiler/passes/stacks/side_by_side.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/stacks/stages.hpp"
#include "runtime/compiler/passes/stacks/wires.hpp"

namespace lockstep {
namespace {

// parts[i] does the work of nodes[i], and knows how many blocks it needs.
Node side_by_side(const std::vector<Node>& nodes, std::vector<Part> parts, const char* what, int shared_bytes) {
  Wires wires;
  for (const Node& node : nodes) std::ranges::for_each(node.outputs, [&](Buffer output) { wires.add_output(output); });
  int blocks = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Wiring& wiring = parts[i].wiring;
    for (const Buffer input : nodes[i].inputs) wires.join(wiring, input);
    for (const Buffer output : nodes[i].outputs) wires.join(wiring, output);
    wiring.first_block = std::exchange(blocks, blocks + wiring.blocks);
  }
  KernelSource frame = source_of(SideBySide<>{}, blocks, kTileThreads);
  frame.shared_bytes = shared_bytes;
  Node joined = wires.node(fmt::format("{} {}", nodes.size(), what), frame, std::move(parts));
  joined.lane = side_lane(0);
  joined.follows_forward = true;
  return joined;
}

// Splits the rows so that the products together fill the GPU once, and appends the sums that this leaves.
Node split_products(std::vector<Node> products, std::vector<Node>& sums) {
  constexpr int kFewestRows = 2 * SplitProduct::kChunkRows;
  const GpuTraits& gpu = products.front().result().graph().target().gpu;
  std::vector<SplitProduct> bodies;
  int tiles = 0;
  for (const Node& node : products) {
    const MatmulProblem& product = routine_of<MatmulRoutine>(&node)->problem();
    bodies.push_back({product.k, product.m, product.n, 1, 2, node.outputs.size() > 1 ? 1 : 0});
    tiles += bodies.back().tiles();
  }
  std::vector<Part> parts;
  int shared_bytes = 0;
  for (size_t i = 0; i < products.size(); ++i) {
    SplitProduct& body = bodies[i];
    body.splits = std::clamp(gpu.multiprocessors / tiles, 1, ceil_div(body.rows, kFewestRows));
    body.chunks_held = std::min(gpu.shared_bytes() / body.chunk_bytes(), 5);
    shared_bytes = std::max(shared_bytes, body.chunks_held * body.chunk_bytes());
    parts.emplace_back(Part::of(body)).wiring.blocks = body.tiles() * body.splits;
    leave_gradient_in_parts(products[i], body.splits, sums);
  }
  return side_by_side(products, std::move(parts), "weight gradients", shared_bytes);
}

Node joined_sums(const std::vector<Node>& sums) {
  std::vector<Part> parts;
  for (const Node& sum : sums) {
    Part& part = parts.emplace_back(Part::of(routine_of<MapRoutine>(&sum)->body()));
    part.wiring.items_per_block = kTileThreads / part.team_size;
    part.wiring.blocks = ceil_div(part.items, part.wiring.items_per_block);
  }
  return side_by_side(sums, std::move(parts), "sums", 0);
}

}  // namespace

bool is_narrow_weight_gradient(const Node& node, int rows) {
  const auto* routine = routine_of<MatmulRoutine>(&node);
  if (routine == nullptr) return false;
  const MatmulProblem& p = routine->problem();
  return p.is_plain() && !p.bias && !p.relu && p.input_type == DType::bf16 && p.output_type == DType::f32 &&
         p.a.transposed && !p.b.transposed && p.k == rows && p.m == p.a.pitch && p.n == p.b.pitch && p.n == p.c.pitch &&
         p.m % kPack == 0 && p.n % kPack == 0 && int64_t{p.m} * p.n <= kMostNarrowWeights;
}

void leave_gradient_in_parts(Node& gradient, int count, std::vector<Node>& sums) {
  const MatmulProblem& product = routine_of<MatmulRoutine>(&gradient)->problem();
  for (int64_t elements = int64_t{product.m} * product.n; Buffer & output : gradient.outputs) {
    const Buffer partial = output.graph().temporary({DType::f32, {count, std::exchange(elements, product.m)}});
    const Layout total{DType::f32, 1, partial.cols(), partial.cols()};
    sums.push_back({sum_of_parts(partial.layout(), total), {partial}, {std::exchange(output, partial)}});
  }
}

std::vector<Node> join_side_by_side(const std::vector<Node>& weight_gradients, std::vector<Node> sums) {
  std::vector<Node> joined;
  if (!weight_gradients.empty()) joined.push_back(split_products(weight_gradients, sums));
  if (!sums.empty()) joined.push_back(joined_sums(sums));
  return joined;
}

}  // namespace lockstep
