#include "runtime/compiler/passes/verifier.hpp"

#include <algorithm>
#include <set>

#include "kernels/batch_norm/gradient.cuh"
#include "kernels/batch_norm/normalize.cuh"
#include "kernels/core/error.hpp"
#include "kernels/layer_norm/layer_norm.cuh"
#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// A kernel may see a tensor in another shape, but not past its end.
bool holds(Buffer buffer, DType type, int64_t elements) {
  const Storage& storage = buffer.graph().storage(buffer);
  const size_t bytes = std::max(storage.bytes(), storage.place.bytes);
  return buffer.type() == type && static_cast<size_t>(elements) * size_of(type) <= bytes;
}

bool holds(Buffer buffer, const Layout& layout) {
  return holds(buffer, layout.type, int64_t{layout.rows} * layout.pitch);
}

bool suits(const Node& node, const MapRoutine& map) {
  if (std::ssize(node.inputs) != map.expression.operand_count || node.outputs.size() != 1) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!holds(node.inputs[i], map.expression.operands[i].layout)) return false;
  }
  return holds(node.result(), map.result);
}

bool suits(const Node& node, const MatmulProblem& p) {
  const auto fits = [&](const char* name, const MatmulOperand& operand, DType type, int64_t rows, int64_t cols) {
    if (operand.transposed) std::swap(rows, cols);
    return holds(node[name], type,
                 operand.offset + (p.groups - 1) * operand.group_stride + (rows - 1) * operand.pitch + cols);
  };
  return fits("a", p.a, p.input_type, p.m, p.k) && fits("b", p.b, p.input_type, p.k, p.n) &&
         fits("c", p.c, p.output_type, p.m, p.n) && (!p.bias || holds(node["bias"], p.output_type, p.n));
}

// Whether those of `names` that the node has are laid out so.
bool all_hold(const Node& node, const Layout& layout, std::initializer_list<std::string_view> names) {
  const NamedBuffers buffers = node.named();
  return std::ranges::all_of(
      names, [&](std::string_view name) { return !buffers.contains(name) || holds(buffers.at(name), layout); });
}

bool suits(const Node& node, const NormGradientPass& pass) {
  return all_hold(node, pass.strips.layout, {"dy", "second_dy", "x", "second_x", "kept_dy", "dx", "second_dx"}) &&
         all_hold(node, pass.incoming.pool.output, {"pooled_dy"});
}

bool suits_its_routine(const Node& node) {
  const OperandNames names = node.routine->operand_names();
  if (!names.outputs.empty() &&
      (names.inputs.size() != node.inputs.size() || names.outputs.size() != node.outputs.size()))
    return false;
  if (const auto* map = routine_of<MapRoutine>(&node)) return suits(node, *map);
  if (const auto* product = routine_of<MatmulRoutine>(&node)) return suits(node, product->problem());
  if (const auto* norm = body_of<BatchNormalize>(&node))
    return all_hold(node, norm->strips.layout, {"x", "addend", "y"});
  if (const auto* sums = body_of<BatchNormSums>(&node)) return suits(node, sums->pass);
  if (const auto* gradient = body_of<BatchNormGradient>(&node)) return suits(node, gradient->pass);
  if (const auto* norm = body_of<LayerNorm>(&node))
    return all_hold(node, norm->x, {"x", "first", "second"}) && holds(node["y"], norm->y);
  if (const auto* gradient = body_of<LayerNormGradient>(&node))
    return all_hold(node, gradient->gradient, {"dy", "addend", "dx"}) && holds(node["x"], gradient->x);
  return true;
}

}  // namespace

void verify(const Graph& graph, size_t first, std::string_view stage) {
  std::set<int> ahead;
  for (size_t index = graph.operations().size(); index-- > first;) {
    const Operation& op = graph.operations()[index];
    std::vector<Spec> specs;
    for (const Value result : op.results) {
      ahead.insert(result.id());
      specs.push_back(result.spec());
    }
    for (const Value operand : op.operands) {
      if (ahead.contains(operand.id()) || graph.current(operand) != operand)
        fail("after {}, {} reads a value that no earlier operation gives", stage, op.name());
    }
    if (op.kind->infer(op) != specs) fail("after {}, the results of {} break its shape rule", stage, op.name());
  }
}

void verify(const KernelGraph& graph, std::string_view stage) {
  std::vector<bool> is_written(graph.buffer_count());
  for (const Node& node : graph.nodes()) {
    for (const Buffer input : node.inputs) {
      if (!input || !(is_persistent(input) || is_written[input.id()]))
        fail("after {}, {} reads a buffer that no earlier kernel writes", stage, node.routine->name());
    }
    for (const Buffer output : node.outputs) is_written[output.id()] = true;
    if (!suits_its_routine(node)) fail("after {}, the buffers of {} do not suit it", stage, node.routine->name());
  }
}

}  // namespace lockstep
