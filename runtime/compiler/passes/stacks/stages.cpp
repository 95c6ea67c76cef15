#include "runtime/compiler/passes/stacks/stages.hpp"

#include <algorithm>
#include <span>

#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

void assign_levels(std::vector<TileStage>& stages) {
  for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
    stage->is_tile.resize(stage->buffers().size());
    NodeGroup own;
    own.add(stage->node);
    for (const TileStage& earlier : std::span(stages.begin(), stage)) {
      if (own.is_ordered_with(earlier.node)) stage->level = std::max(stage->level, earlier.level + 1);
    }
  }
}

// Lets the product take over `map`, its result's only reader, if that is an activation or applies one's slope.
bool take_over(TileStage& stage, const Node& node) {
  const MapRoutine* map = as_map(&node, Traversal::elements);
  const Buffer y = stage.node.result();
  if (map == nullptr || stage.product->relu || node.result().spec() != y.spec()) return false;
  const std::span code(map->expression.code, map->expression.size);
  const auto has = [&](Opcode opcode) { return std::ranges::count(code, opcode, &Instruction::opcode) == 1; };
  const auto slope = std::ranges::find(code, Opcode::slope, &Instruction::opcode);
  if (code.size() == 2 && has(Opcode::activate)) {
    stage.activation = static_cast<Activation>(code.back().variant);
  } else if (code.size() == 4 && node.inputs.size() == 2 && has(Opcode::slope) && has(Opcode::multiply) &&
             code[slope->a].opcode == Opcode::load && !stage.product->bias) {
    const Buffer gate = node.inputs[code[slope->a].operand];
    if (gate == y || gate.spec() != y.spec() || y.type() != DType::bf16) return false;
    stage.activation = static_cast<Activation>(slope->variant);
    stage.has_gate = true;
    stage.node.inputs.push_back(gate);
  } else {
    return false;
  }
  stage.node.outputs = node.outputs;
  return true;
}

}  // namespace

SlabbedWeight weight_of(const MatmulProblem& product, int warpgroups_down) {
  return {product.n, product.k, product.b.pitch, product.b.transposed ? 0 : 1, warpgroups_down};
}

const MatmulProblem* as_narrow_product(const Node& node) {
  const auto* routine = routine_of<MatmulRoutine>(&node);
  if (routine == nullptr) return nullptr;
  const MatmulProblem& p = routine->problem();
  const Buffer x = node["a"], y = node["c"];
  const bool has_whole_rows = !p.a.transposed && p.m == x.rows() && p.m == y.rows() && p.k == x.spec().pitch() &&
                              p.n == y.spec().pitch() && p.k % kPack == 0 && p.n % kPack == 0;
  const bool is_narrow = std::max(p.n, p.k) <= kWidestRow && p.n * p.k <= kMostNarrowWeights &&
                         std::max(weight_of(p, 0).slabs(), weight_of(p, 1).slabs()) <= TileProduct::kMostSlabs;
  const bool suits = p.is_plain() && p.input_type == DType::bf16 && has_whole_rows && is_narrow &&
                     is_persistent(node["b"]) && (!p.bias || is_persistent(node["bias"]));
  return suits ? &p : nullptr;
}

std::vector<TileStage> stages_of(const std::vector<Node>& nodes, const std::set<int>& wanted) {
  const auto has = [](const std::vector<Buffer>& values, Buffer value) {
    return std::ranges::count(values, value) > 0;
  };
  const auto is_passed_on = [&](Buffer value) {
    return !wanted.contains(value.id()) && !is_persistent(value) &&
           std::ranges::count_if(nodes, [&](const Node& node) { return has(node.inputs, value); }) == 1;
  };
  std::vector<TileStage> stages;
  for (const Node& node : nodes) {
    const auto feeder = std::ranges::find_if(stages, [&](const TileStage& other) {
      return other.product != nullptr && other.activation == Activation::identity &&
             has(node.inputs, other.node.result()) && is_passed_on(other.node.result());
    });
    if (feeder != stages.end() && take_over(*feeder, node)) {
      std::rotate(feeder, feeder + 1, stages.end());  // the gate may have been made in between
      continue;
    }
    TileStage stage{node, as_narrow_product(node)};
    if (stage.product != nullptr && stage.product->relu) stage.activation = Activation::relu;
    const Buffer x = stage.product != nullptr ? node["a"] : Buffer{};
    if (x && std::ranges::none_of(stages, [&](const TileStage& earlier) { return has(earlier.node.outputs, x); })) {
      const Buffer tile = x.graph().temporary(x.spec());  // a product needs its rows in a tile
      stage.node.extend(node.routine, {{"a", tile}});
      stages.push_back({{nullptr, {x}, {tile}}});
    }
    stages.push_back(stage);
  }
  assign_levels(stages);
  return stages;
}

}  // namespace lockstep
