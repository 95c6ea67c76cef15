#include "runtime/compiler/passes/fusion/block_fusion.hpp"

#include <algorithm>

#include "kernels/core/portable.hpp"
#include "kernels/layer_norm/layer_norm.cuh"
#include "kernels/map/store_and_sum.cuh"
#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

// Anything smaller is still in the cache when a side lane sums it.
constexpr size_t kSmallestSummedInPassing = size_t{16} << 20U;

bool adds_temporaries(const Node* node) {
  return is_plain_map(node, Opcode::add) && std::ranges::none_of(node->inputs, is_persistent) &&
         !is_persistent(node->result());
}

// The node that sums all rows of `x` into one, at once or from partial sums. Null if there is none.
Node* total_of(const Uses& uses, Buffer x) {
  if (is_persistent(x)) return nullptr;
  for (Node* node : uses.readers(x)) {
    const MapRoutine* map = as_plain_total(node);
    if (map == nullptr || node->inputs != std::vector{x} || map->expression.domain.rows != x.rows() ||
        map->expression.domain.cols != x.cols())
      continue;
    if (Node* total = map->result.rows == 1 ? node : total_of(uses, node->result())) return total;
  }
  return nullptr;
}

// Lets `total` sum a new buffer of `count` partial sums, and returns that.
Buffer sum_parts_instead(Node& total, int count) {
  const Buffer parts = total.result().graph().temporary({DType::f32, {count, total.result().cols()}});
  total.routine = sum_of_parts(parts.layout(), as_plain_total(&total)->result);
  total.inputs = {parts};
  return parts;
}

}  // namespace

void add_before_layer_norm(KernelGraph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes()) {
    const auto* norm = body_of<LayerNorm>(&node);
    Node* sum = norm != nullptr && uses.first_reader(node["x"]) == &node ? uses.writer(node["x"]) : nullptr;
    if (!adds_temporaries(sum)) continue;
    LayerNorm body = *norm;
    body.adds = 1;
    node.extend(portable(body), {{"first", sum->inputs.front()}, {"second", sum->inputs.back()}});
    sum->outputs.clear();
  }
}

void add_after_layer_norm_gradient(KernelGraph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes()) {
    const auto* gradient = body_of<LayerNormGradient>(&node);
    Node* sum = gradient != nullptr ? uses.sole_reader(node["dx"]) : nullptr;
    if (!adds_temporaries(sum)) continue;
    const Buffer addend = input_beside(*sum, node["dx"]);
    if (uses.writer_index(addend) >= uses.writer_index(node["dx"])) continue;
    LayerNormGradient body = *gradient;
    body.adds = 1;
    node.extend(portable(body), {{"addend", addend}, {"dx", sum->result()}});
    sum->outputs.clear();
  }
}

// cuBLASLt's GELU is too rough for float32.
void gelu_after_product(KernelGraph& graph) {
  if (graph.target().device != DeviceKind::cuda) return;
  const Uses uses(graph);
  for (Node& node : graph.nodes()) {
    const auto* product = routine_of<MatmulRoutine>(&node);
    if (product == nullptr) continue;
    MatmulProblem problem = product->problem();
    const Buffer x = node["c"];
    Node* gelu = uses.first_reader(x);
    const bool fills_rows = problem.n == x.spec().pitch();  // else the GELU's map must zero their padding
    if (!problem.bias || problem.relu || !fills_rows || x.type() != DType::bf16 || is_persistent(x) ||
        !is_plain_map(gelu, Opcode::activate, Activation::gelu) || is_persistent(gelu->result()))
      continue;
    problem.gelu = true;
    problem.keeps_gelu_input = uses.sole_reader(x) == nullptr;
    node.extend(std::make_shared<MatmulRoutine>(problem), {{"c", gelu->result()}, {"gelu_input", x}});
    gelu->outputs.clear();
  }
}

void sum_rows_in_passing(KernelGraph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes()) {
    if (const auto* gradient = body_of<LayerNormGradient>(&node)) {
      Node* total = total_of(uses, node["dx"]);
      if (total == nullptr) continue;
      LayerNormGradient body = *gradient;
      body.sums_dx = 1;
      node.extend(portable(body), {{"dx_parts", sum_parts_instead(*total, body.parts.rows)}});
    } else if (const MapRoutine* map = as_map(&node, Traversal::elements)) {
      const Buffer y = node.result();
      const bool pays = graph.target().device == DeviceKind::cuda && y.spec().bytes() >= kSmallestSummedInPassing &&
                        y.cols() >= StoreAndSumRows::team().interleave * kPack;
      Node* total = pays ? total_of(uses, y) : nullptr;
      if (total == nullptr) continue;
      const Buffer parts = sum_parts_instead(*total, StoreAndSumRows::parts_for(map->result.rows));
      node.outputs.push_back(parts);
      node.routine = gpu_only(source_of(StoreAndSumRows{map->expression, map->result, parts.layout()}));
    }
  }
}

}  // namespace lockstep
