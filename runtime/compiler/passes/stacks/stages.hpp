// What a kernel of row tiles does, stage by stage. row_tiles.hpp decides where the values lie.
#pragma once

#include <set>
#include <vector>

#include "kernels/joined/bodies.cuh"
#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {

// Each block reads all of a product's weights, which only pays for narrow ones.
constexpr int kMostNarrowWeights = 256 * 256;
constexpr int kWidestRow = 1024;

// Null unless the node multiplies whole rows by a narrow bf16 weight.
const MatmulProblem* as_narrow_product(const Node& node);

SlabbedWeight weight_of(const MatmulProblem& product, int warpgroups_down);

// A node without an operation is a copy between a tile and device memory.
struct TileStage {
  static constexpr size_t kCopySource = 0, kCopyResult = 1;
  Node node;
  const MatmulProblem* product = nullptr;
  Activation activation = Activation::identity;  // that follows the product
  bool has_gate = false;                         // whether it is that activation's slope, at the last input

  int level = 0;                // stages of one level do not depend on each other
  std::vector<bool> is_tile{};  // for each input, then each output

  bool is_weight_gradient() const { return product == nullptr && routine_of<MatmulRoutine>(&node) != nullptr; }
  // Whether its buffer at `position` is the product's operand of this name.
  bool is_factor(size_t position, std::string_view name) const {
    return product != nullptr && static_cast<int>(position) == node.position_of(name);
  }
  size_t gate_position() const { return node.inputs.size() - 1; }
  bool multiplies() const { return product != nullptr || is_weight_gradient(); }
  // Whether each block leaves a part of its outputs, in place of its rows.
  bool leaves_parts() const { return sums_rows(node) || is_weight_gradient(); }

  std::vector<Buffer> buffers() const {
    std::vector<Buffer> all = node.inputs;
    all.insert(all.end(), node.outputs.begin(), node.outputs.end());
    return all;
  }
};

// Folds activations and their slopes into products, and gives each stage its level. `wanted` has the ids of the values
// that other nodes read.
std::vector<TileStage> stages_of(const std::vector<Node>& nodes, const std::set<int>& wanted);

}  // namespace lockstep
