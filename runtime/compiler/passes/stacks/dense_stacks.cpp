#include "runtime/compiler/passes/stacks/dense_stacks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/stacks/row_tiles.hpp"
#include "runtime/compiler/passes/stacks/side_by_side.hpp"
#include "runtime/compiler/passes/stacks/stages.hpp"

namespace lockstep {
namespace {

constexpr int kLongestGap = 64;  // nodes in a row that stay outside, before the search ends

bool any_is_ordered(const std::vector<Node>& nodes, const Node& node) {
  return std::ranges::any_of(nodes, [&](const Node& other) { return are_ordered(other, node); });
}

// Each once, for a kernel that does the work of all `nodes`.
std::string layers_of(const std::vector<Node>& nodes) {
  std::vector<std::string> layers;
  for (const Node& node : nodes) {
    if (!node.layer.empty() && std::ranges::count(layers, node.layer) == 0) layers.push_back(node.layer);
  }
  return fmt::to_string(fmt::join(layers, ", "));
}

// A map may see a tensor with other rows than its own, which would take it out of the block's tile.
bool keeps_to_rows(const Node& node, const MapRoutine& map, int rows) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Layout& seen = map.expression.operands[i].layout;
    if (node.inputs[i].rows() == rows && (seen.rows != rows || seen.pitch != node.inputs[i].spec().pitch()))
      return false;
  }
  return map.expression.domain.rows == rows && map.expression.domain.cols <= kWidestRow;
}

bool works_row_by_row(const Node& node, int rows) {
  const auto suits = [&](Buffer output) { return output.rows() == rows && output.cols() <= kWidestRow; };
  if (node.lane == Lane::communication || !std::ranges::all_of(node.outputs, suits)) return false;
  if (const auto* map = routine_of<MapRoutine>(&node))
    return map->traversal != Traversal::sum_rows && keeps_to_rows(node, *map, rows);
  return as_narrow_product(node) != nullptr || node.routine->row_wise_body();
}

// The nodes that can run as one with the product at `first`.
class Stack {
 public:
  Stack(std::vector<Node>& nodes, int first)
      : nodes_(nodes),
        is_taken_(nodes.size()),
        is_later_(nodes.size()),
        first_(first),
        last_(first),
        rows_(nodes[first].outputs[0].rows()) {
    for (int index = first; index < std::ssize(nodes) && index < last_ + kLongestGap; ++index) look_ahead(index);
    std::vector<Node> between;
    for (int index = last_; index >= std::max(0, first - kLongestGap); --index) look_back(index, between);
  }

  bool fuse() {
    if (std::ranges::count_if(stages_, [](const Node& node) { return as_narrow_product(node) != nullptr; }) < 2)
      return false;
    std::optional<RowTilesKernel> kernel = join_in_row_tiles(stages_, weight_gradients_, rows_, wanted());
    if (!kernel) return false;
    kernel->node.follows_forward = std::ranges::any_of(stages_, &Node::follows_forward);
    for (const Buffer output : kernel->node.outputs) output.graph().storage(output).may_overwrite = {};
    std::vector<Node> before;
    std::vector after = join_side_by_side(kernel->weight_gradients, kernel->sums);
    kernel->node.layer = layers_of(stages_);
    for (Node& node : after) node.layer = layers_of(weight_gradients_.empty() ? stages_ : weight_gradients_);
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (!is_taken_[index]) (index < first_ || needed_.contains(index) ? before : after).push_back(nodes_[index]);
    }
    before.push_back(kernel->node);
    before.insert(before.end(), after.begin(), after.end());
    nodes_ = std::move(before);
    return true;
  }

 private:
  void look_ahead(int index) {
    if (is_taken_[index]) return;
    const Node& node = nodes_[index];
    const bool must_wait = any_is_ordered(later_, node);
    if (!must_wait && index > first_ && !any_is_ordered(stages_, node)) return;
    if (!must_wait && take(index)) return;
    later_.push_back(node);
    is_later_[index] = true;
  }

  bool take(int index) {
    Node node = nodes_[index];
    if (is_narrow_weight_gradient(node, rows_)) {
      if (!has_room_for(node)) return false;
      later_.push_back(weight_gradients_.emplace_back(node));
    } else {
      const int summing = nodes_of_total(index);
      if (summing == 2) {
        const MapRoutine& map = *routine_of<MapRoutine>(&node);
        node.outputs = nodes_[index + 1].outputs;
        node.routine = std::make_shared<MapRoutine>(map.traversal, map.expression, node.outputs[0].layout());
      }
      if ((summing == 0 && !works_row_by_row(node, rows_)) || !has_room_for(node)) return false;
      if (summing == 2) is_taken_[index + 1] = true;
      if (summing == 0 || !add_to_weight_gradient(node)) stages_.push_back(node);
      // Totals and persistent outputs are whole only once the kernel has ended.
      if (summing > 0 || is_persistent(node.outputs[0])) later_.push_back(node);
    }
    is_taken_[index] = true;
    last_ = index;
    return true;
  }

  // A bias's gradient costs its weight's next to nothing.
  bool add_to_weight_gradient(const Node& total) {
    if (as_plain_total(&total) == nullptr || weight_gradients_.empty()) return false;
    Node& product = weight_gradients_.back();
    if (product.outputs.size() > 1 || total.inputs != std::vector{product.inputs[0]}) return false;
    product.outputs.push_back(total.outputs[0]);
    return true;
  }

  // How many nodes from `index` on sum all rows into one: 1, 2 by way of partial sums, or 0 if they do not.
  int nodes_of_total(int index) const {
    const Node& node = nodes_[index];
    const auto* map = as_map(&node, Traversal::sum_rows);
    if (map == nullptr || !keeps_to_rows(node, *map, rows_)) return 0;
    if (map->result.rows == 1) return 1;
    const Node* next = sole_reader(node.outputs[0]);
    const auto* total = as_plain_total(next);
    const bool adds_parts =
        total != nullptr && next == &node + 1 && total->result.rows == 1 && total->result.cols == map->result.cols;
    return adds_parts ? 2 : 0;
  }

  // Takes in what feeds the stages. `between` holds the nodes that must run after `index` and before the stages.
  void look_back(int index, std::vector<Node>& between) {
    if (is_taken_[index] || is_later_[index]) return;
    const Node& node = nodes_[index];
    const bool is_held_back = any_is_ordered(between, node);
    const bool feeds = any_is_ordered(stages_, node);
    if (feeds && !is_held_back && works_row_by_row(node, rows_) && std::ranges::none_of(node.outputs, is_persistent) &&
        has_room_for(node)) {
      stages_.insert(stages_.begin(), node);
      is_taken_[index] = true;
    } else if (index < first_ || feeds || is_held_back || any_is_ordered(weight_gradients_, node)) {
      between.push_back(node);
      needed_.insert(index);
    }
  }

  bool has_room_for(const Node& node) {
    std::set<int> buffers = buffers_;
    for (const Buffer input : node.inputs) buffers.insert(input.id());
    for (const Buffer output : node.outputs) buffers.insert(output.id());
    const auto sums = 2 * weight_gradients_.size() + std::ranges::count_if(stages_, sums_rows);
    if (buffers.size() > Buffers::kLimit || 2 * sums + 4 > Buffers::kLimit) return false;
    buffers_ = std::move(buffers);
    return true;
  }

  std::set<int> wanted() const {
    std::set<int> ids;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (is_taken_[index]) continue;
      for (const Buffer input : nodes_[index].inputs) ids.insert(input.id());
    }
    return ids;
  }

  std::vector<Node>& nodes_;
  std::vector<bool> is_taken_, is_later_;
  int first_, last_, rows_;
  std::vector<Node> stages_, weight_gradients_;
  std::vector<Node> later_;  // whose results no stage can have
  std::set<int> needed_;     // nodes outside that the stages wait for
  std::set<int> buffers_;
};

}  // namespace

void fuse_dense_stacks(KernelGraph& graph) {
  if (graph.target().gpu.multiprocessors == 0) return;
  for (int index = 0; index < std::ssize(graph.nodes()); ++index) {
    if (as_narrow_product(graph.nodes()[index]) != nullptr && Stack(graph.nodes(), index).fuse()) index = -1;
  }
}

}  // namespace lockstep
