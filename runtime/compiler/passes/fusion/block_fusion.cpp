#include "runtime/compiler/passes/fusion/block_fusion.hpp"

#include <algorithm>

#include "kernels/core/portable.hpp"
#include "kernels/layer_norm/layer_norm.cuh"
#include "kernels/map/store_and_sum.cuh"
#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// Anything smaller is still in the cache when a side lane sums it.
constexpr size_t kSmallestSummedInPassing = size_t{16} << 20U;

bool adds_temporaries(const Node& node) {
  return is_plain_map(&node, Opcode::add) && std::ranges::none_of(node.inputs, is_persistent) &&
         !is_persistent(node.outputs[0]);
}

void add_before_norm(KernelGraph& graph, const Uses& uses, int index) {
  Node& node = graph.nodes()[index];
  const Buffer x = node.inputs[0];
  if (uses.writer[x.id()] < 0 || *uses.readers[x.id()].begin() != index) return;
  Node& sum = graph.nodes()[uses.writer[x.id()]];
  if (!adds_temporaries(sum)) return;
  LayerNorm norm = *body_of<LayerNorm>(&node);
  norm.adds = 1;
  node.routine = portable(norm);
  node.inputs[0] = sum.inputs[0];
  node.inputs.push_back(sum.inputs[1]);
  node.outputs.push_back(x);
  sum.outputs.clear();
}

void add_after_norm_gradient(KernelGraph& graph, const Uses& uses, int index) {
  Node& node = graph.nodes()[index];
  const Buffer dx = node.outputs[0];
  if (uses.readers[dx.id()].size() != 1) return;
  Node& sum = graph.nodes()[*uses.readers[dx.id()].begin()];
  if (!adds_temporaries(sum)) return;
  const Buffer other = sum.inputs[sum.inputs[0] == dx ? 1 : 0];
  if (uses.writer[other.id()] >= index) return;
  LayerNormGradient gradient = *body_of<LayerNormGradient>(&node);
  gradient.adds = 1;
  node.routine = portable(gradient);
  node.inputs.push_back(other);
  node.outputs[0] = sum.outputs[0];
  sum.outputs.clear();
}

// cuBLASLt's GELU is too rough for float32.
void gelu_after_product(KernelGraph& graph, const Uses& uses, Node& node) {
  const auto* product = routine_of<MatmulRoutine>(&node);
  if (product == nullptr || graph.target().device != DeviceKind::cuda) return;
  MatmulProblem problem = product->problem();
  const Buffer x = node.outputs[0];
  const std::set<int>& readers = uses.readers[x.id()];
  if (!problem.bias || problem.relu || x.type() != DType::bf16 || uses.writer[x.id()] < 0 || readers.empty()) return;
  Node& gelu = graph.nodes()[*readers.begin()];
  if (!is_plain_map(&gelu, Opcode::activate, Activation::gelu) || is_persistent(gelu.outputs[0])) return;
  problem.gelu = true;
  problem.keeps_gelu_input = readers.size() > 1;
  node.routine = std::make_shared<MatmulRoutine>(problem);
  node.outputs = std::exchange(gelu.outputs, {});
  if (problem.keeps_gelu_input) node.outputs.push_back(x);
}

// The node that sums all rows of `x` into one, at once or from partial sums. Null if there is none.
Node* total_of(KernelGraph& graph, const Uses& uses, Buffer x) {
  if (is_persistent(x)) return nullptr;
  for (const int reader : uses.readers[x.id()]) {
    Node& node = graph.nodes()[reader];
    const MapRoutine* map = as_plain_total(&node);
    if (map == nullptr || node.inputs[0] != x || map->expression.domain.rows != x.rows() ||
        map->expression.domain.cols != x.cols())
      continue;
    if (Node* total = map->result.rows == 1 ? &node : total_of(graph, uses, node.outputs[0])) return total;
  }
  return nullptr;
}

// Lets `total` sum a new output of `producer`, which holds `count` partial sums.
Layout hand_over_parts(KernelGraph& graph, Node& producer, Node& total, int count) {
  const Buffer parts = graph.temporary({DType::f32, {count, total.outputs[0].cols()}});
  total.routine = sum_of_parts(parts.layout(), as_plain_total(&total)->result);
  total.inputs = {parts};
  producer.outputs.push_back(parts);
  return parts.layout();
}

void sum_rows_in_passing(KernelGraph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes()) {
    const auto* norm = body_of<LayerNormGradient>(&node);
    const MapRoutine* map = as_map(&node, Traversal::elements);
    const bool is_large_map = map != nullptr && graph.target().device == DeviceKind::cuda &&
                              node.outputs[0].spec().bytes() >= kSmallestSummedInPassing &&
                              node.outputs[0].cols() >= StoreAndSumRows::team().interleave * kPack;
    Node* total = norm != nullptr || is_large_map ? total_of(graph, uses, node.outputs[0]) : nullptr;
    if (total == nullptr) continue;
    if (norm != nullptr) {
      LayerNormGradient gradient = *norm;
      gradient.sums_dx = 1;
      hand_over_parts(graph, node, *total, gradient.parts.rows);
      node.routine = portable(gradient);
    } else {
      const Layout parts = hand_over_parts(graph, node, *total, StoreAndSumRows::parts_for(map->result.rows));
      node.routine = gpu_only(source_of(StoreAndSumRows{map->expression, map->result, parts}));
    }
  }
}

}  // namespace

void fuse_blocks(KernelGraph& graph) {
  const Uses uses(graph);
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    if (body_of<LayerNorm>(&graph.nodes()[index]) != nullptr) add_before_norm(graph, uses, index);
    if (body_of<LayerNormGradient>(&graph.nodes()[index]) != nullptr) add_after_norm_gradient(graph, uses, index);
    gelu_after_product(graph, uses, graph.nodes()[index]);
  }
  remove_dead_nodes(graph);
  sum_rows_in_passing(graph);
  remove_dead_nodes(graph);
}

}  // namespace lockstep
