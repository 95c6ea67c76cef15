#include "runtime/compiler/passes/stacks/dense_stacks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"
#include "runtime/compiler/passes/stacks/row_tiles.hpp"
#include "runtime/compiler/passes/stacks/side_by_side.hpp"
#include "runtime/compiler/passes/stacks/stages.hpp"

namespace lockstep {
namespace {

constexpr int kLongestGap = 64;  // nodes in a row that stay outside, before the search ends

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

// A graph's nodes while stacks are joined. It takes them up only as far as the search has looked, so that replacing
// some moves few others.
class NodeList {
 public:
  explicit NodeList(std::vector<Node> nodes) : waiting_(std::move(nodes)) {
    for (const Node& node : waiting_) count_reads(node, 1);
  }

  bool has(int index) {
    while (index >= std::ssize(nodes_) && next_ < waiting_.size()) nodes_.push_back(std::move(waiting_[next_++]));
    return index < std::ssize(nodes_);
  }
  // Once has() has said so.
  const Node& operator[](int index) const { return nodes_[index]; }
  int reads(Buffer value) { return reads_[value.id()]; }

  void replace(int first, int end, const std::vector<Node>& others) {
    for (int index = first; index < end; ++index) count_reads(nodes_[index], -1);
    for (const Node& node : others) count_reads(node, 1);
    nodes_.insert(nodes_.erase(nodes_.begin() + first, nodes_.begin() + end), others.begin(), others.end());
  }

  // Once the search has reached the end.
  std::vector<Node> release() { return {std::move_iterator(nodes_.begin()), std::move_iterator(nodes_.end())}; }

 private:
  void count_reads(const Node& node, int change) {
    for (const Buffer input : node.inputs) reads_[input.id()] += change;
  }

  std::vector<Node> waiting_;
  size_t next_ = 0;
  std::deque<Node> nodes_;
  std::map<int, int> reads_;
};

// The nodes that can run as one with the product at `first`.
class Stack {
 public:
  Stack(NodeList& nodes, int first) : nodes_(nodes), first_(first), last_(first), rows_(nodes[first].result().rows()) {
    for (int index = first; index < last_ + kLongestGap && nodes.has(index); ++index) look_ahead(index);
    NodeGroup between;
    for (int index = last_; index >= begin(); --index) look_back(index, between);
  }

  // It has looked at no node outside these indices.
  int begin() const { return std::max(0, first_ - kLongestGap); }
  int end() const { return last_ + kLongestGap + 1; }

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
    const int changed_end = *taken_.rbegin() + 1;
    for (int index = begin(); index < changed_end; ++index) {
      if (!taken_.contains(index))
        (index < first_ || needed_.contains(index) ? before : after).push_back(nodes_[index]);
    }
    before.push_back(kernel->node);
    before.insert(before.end(), after.begin(), after.end());
    nodes_.replace(begin(), changed_end, before);
    return true;
  }

 private:
  void look_ahead(int index) {
    if (taken_.contains(index)) return;
    const Node& node = nodes_[index];
    const bool must_wait = later_.is_ordered_with(node);
    if (!must_wait && index > first_ && !of_stages_.is_ordered_with(node)) return;
    if (!must_wait && take(index)) return;
    later_.add(node);
    deferred_.insert(index);
  }

  bool take(int index) {
    Node node = nodes_[index];
    if (is_narrow_weight_gradient(node, rows_)) {
      if (!has_room_for(node)) return false;
      weight_gradients_.push_back(node);
      of_weight_gradients_.add(node);
      later_.add(node);
    } else {
      const int summing = nodes_of_total(index);
      if (summing == 2) {
        const MapRoutine& map = *routine_of<MapRoutine>(&node);
        node.outputs = nodes_[index + 1].outputs;
        node.routine = std::make_shared<MapRoutine>(map.traversal, map.expression, node.result().layout());
      }
      if ((summing == 0 && !works_row_by_row(node, rows_)) || !has_room_for(node)) return false;
      if (summing == 2) taken_.insert(index + 1);
      if (summing > 0 && add_to_weight_gradient(node)) {
        of_weight_gradients_.add(node);
      } else {
        stages_.push_back(node);
        of_stages_.add(node);
      }
      // Totals and persistent outputs are whole only once the kernel has ended.
      if (summing > 0 || is_persistent(node.result())) later_.add(node);
    }
    taken_.insert(index);
    last_ = index;
    return true;
  }

  // A bias's gradient costs its weight's next to nothing.
  bool add_to_weight_gradient(const Node& total) {
    if (as_plain_total(&total) == nullptr || weight_gradients_.empty()) return false;
    Node& product = weight_gradients_.back();
    if (product.outputs.size() > 1 || total.inputs != std::vector{product["a"]}) return false;
    product.outputs.push_back(total.result());
    return true;
  }

  // How many nodes from `index` on sum all rows into one: 1, 2 by way of partial sums, or 0 if they do not.
  int nodes_of_total(int index) const {
    const Node& node = nodes_[index];
    const auto* map = as_map(&node, Traversal::sum_rows);
    if (map == nullptr || !keeps_to_rows(node, *map, rows_)) return 0;
    if (map->result.rows == 1) return 1;
    const Buffer parts = node.result();
    const bool is_read_once = nodes_.reads(parts) == 1 && !is_persistent(parts) && nodes_.has(index + 1);
    const auto* total = is_read_once ? as_plain_total(&nodes_[index + 1]) : nullptr;
    const bool adds_parts = total != nullptr && nodes_[index + 1].inputs == std::vector{parts} &&
                            total->result.rows == 1 && total->result.cols == map->result.cols;
    return adds_parts ? 2 : 0;
  }

  // Takes in what feeds the stages. `between` holds the nodes that must run after `index` and before the stages.
  void look_back(int index, NodeGroup& between) {
    if (taken_.contains(index) || deferred_.contains(index)) return;
    const Node& node = nodes_[index];
    const bool is_held_back = between.is_ordered_with(node);
    const bool feeds = of_stages_.is_ordered_with(node);
    if (feeds && !is_held_back && works_row_by_row(node, rows_) && std::ranges::none_of(node.outputs, is_persistent) &&
        has_room_for(node)) {
      stages_.insert(stages_.begin(), node);
      of_stages_.add(node);
      taken_.insert(index);
    } else if (index < first_ || feeds || is_held_back || of_weight_gradients_.is_ordered_with(node)) {
      between.add(node);
      needed_.insert(index);
    }
  }

  bool has_room_for(const Node& node) {
    std::set<int> buffers = buffers_;
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const Buffer value : *values) {
        if (!value.spec().has_32_bit_offsets()) return false;
        buffers.insert(value.id());
      }
    }
    const auto sums = 2 * weight_gradients_.size() + std::ranges::count_if(stages_, sums_rows);
    if (buffers.size() > Buffers::kLimit || 2 * sums + 4 > Buffers::kLimit) return false;
    buffers_ = std::move(buffers);
    return true;
  }

  // Of the results of the nodes that it has taken, those that others read.
  std::set<int> wanted() const {
    std::map<int, int> own_reads;
    for (const int index : taken_) {
      for (const Buffer input : nodes_[index].inputs) ++own_reads[input.id()];
    }
    std::set<int> ids;
    for (const int index : taken_) {
      for (const Buffer output : nodes_[index].outputs) {
        if (nodes_.reads(output) > own_reads[output.id()]) ids.insert(output.id());
      }
    }
    return ids;
  }

  NodeList& nodes_;
  std::set<int> taken_, deferred_;  // by index
  int first_, last_, rows_;
  std::vector<Node> stages_, weight_gradients_;
  NodeGroup of_stages_, of_weight_gradients_;
  NodeGroup later_;       // whose results no stage can have
  std::set<int> needed_;  // nodes outside that the stages wait for
  std::set<int> buffers_;
};

}  // namespace

void fuse_dense_stacks(KernelGraph& graph) {
  if (graph.target().gpu.multiprocessors == 0) return;
  // A search that failed is repeated if a later stack changes the nodes that it looked at.
  struct Failed {
    int index, furthest_end;  // of this search and those before it
  };
  std::vector<Failed> failed;
  NodeList nodes(std::exchange(graph.nodes(), {}));
  for (int index = 0; nodes.has(index);) {
    if (as_narrow_product(nodes[index]) == nullptr) {
      ++index;
    } else if (Stack stack(nodes, index); !stack.fuse()) {
      failed.push_back({index++, std::max(stack.end(), failed.empty() ? 0 : failed.back().furthest_end)});
    } else {
      for (index = stack.begin(); !failed.empty() && failed.back().furthest_end > stack.begin(); failed.pop_back())
        index = std::min(index, failed.back().index);
    }
  }
  graph.nodes() = nodes.release();
}

}  // namespace lockstep
