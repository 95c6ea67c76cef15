#include "runtime/compiler/passes/schedule/recomputation.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// What a forward pass of n nodes has in memory.
struct Footprint {
  std::vector<size_t> saved;     // [n]: the bytes of each node's outputs that backward reads
  std::vector<size_t> crossing;  // [n + 1]: the bytes that pass from the nodes before this one to the rest of forward

  Footprint(const KernelGraph& graph, const Uses& uses, int forward) : saved(forward), crossing(forward + 1) {
    for (int index = 0; index < forward; ++index) {
      for (const Buffer output : graph.nodes()[index].outputs) {
        const std::set<int>& readers = uses.readers[output.id()];
        if (uses.writer[output.id()] != index || readers.empty()) continue;
        const size_t bytes = graph.storage(output).bytes();
        if (*readers.rbegin() >= forward) saved[index] += bytes;
        if (*readers.begin() >= forward) continue;
        for (int cut = *std::prev(readers.lower_bound(forward)); cut > index; --cut) crossing[cut] += bytes;
      }
    }
  }
};

struct Segments {
  std::vector<int> starts;  // for each node, the first node of its segment
  size_t peak = std::numeric_limits<size_t>::max();
};

// The cuts that keep the least, among those whose segments save at most `budget` bytes each or are single nodes.
Segments cut_within(const Footprint& footprint, size_t budget) {
  const auto count = static_cast<int>(footprint.saved.size());
  std::vector<size_t> kept(count + 1, std::numeric_limits<size_t>::max());
  std::vector<int> last_start(count + 1);
  kept[0] = 0;
  for (int end = 1; end <= count; ++end) {
    size_t saved = 0;
    for (int start = end - 1; start >= 0; --start) {
      saved += footprint.saved[start];
      if (saved > budget && start < end - 1) break;
      if (kept[start] + footprint.crossing[end] > kept[end]) continue;
      kept[end] = kept[start] + footprint.crossing[end];
      last_start[end] = start;
    }
  }
  Segments segments{std::vector<int>(count), kept[count] + budget};
  for (int end = count; end > 0; end = last_start[end])
    std::fill(segments.starts.begin() + last_start[end], segments.starts.begin() + end, last_start[end]);
  return segments;
}

Segments best_segments(const Footprint& footprint) {
  size_t budget = 0;
  for (const size_t bytes : footprint.saved) budget += bytes;
  Segments best = cut_within(footprint, budget);
  while ((budget = budget * 3 / 4) * footprint.saved.size() > best.peak) {
    if (Segments other = cut_within(footprint, budget); other.peak < best.peak) best = std::move(other);
  }
  return best;
}

// Rebuilds the list of nodes, with copies of forward's before the backward nodes that need their outputs.
class Recomputation {
 public:
  Recomputation(KernelGraph& graph, int forward)
      : graph_(graph),
        uses_(graph),
        starts_(best_segments(Footprint(graph, uses_, forward)).starts),
        writes_(graph.buffer_count()),
        original_(std::exchange(graph.nodes(), {})) {
    for (const Node& node : original_) {
      for (const Buffer output : node.outputs) ++writes_[output.id()];
    }
    for (now_ = 0; now_ < std::ssize(original_); ++now_) {
      Node node = original_[now_];
      if (now_ >= forward) take_inputs_again(node);
      graph.nodes().push_back(std::move(node));
    }
  }

 private:
  void take_inputs_again(Node& node) {
    for (Buffer& input : node.inputs) {
      if (is_kept(input)) continue;
      if (!copies_.contains(input.id())) repeat(original_[uses_.writer[input.id()]]);
      input = copies_.at(input.id());
    }
  }

  void repeat(Node node) {
    take_inputs_again(node);
    for (Buffer& output : node.outputs) {
      const Buffer copy = graph_.temporary(output.spec());
      graph_.storage(copy).has_zero_rows = graph_.storage(output).has_zero_rows;
      copies_[std::exchange(output, copy).id()] = copy;
    }
    graph_.nodes().push_back(std::move(node));
  }

  // Backward starts with the last segment, so nothing is gained by dropping that.
  bool is_kept(Buffer value) const {
    const int writer = uses_.writer[value.id()];
    if (writer < 0 || writer >= std::ssize(starts_) || starts_[writer] == starts_.back()) return true;
    const auto is_in_later_segment = [&](int reader) {
      return reader < std::ssize(starts_) && starts_[reader] != starts_[writer];
    };
    return std::ranges::any_of(uses_.readers[value.id()], is_in_later_segment) ||
           (!copies_.contains(value.id()) && !can_repeat(writer));
  }

  // Not if it communicates or updates anything in place, nor if what it read has changed since.
  bool can_repeat(int index) const {
    const Node& node = original_[index];
    const auto is_written_once = [&](Buffer x) { return !is_persistent(x) && writes_[x.id()] == 1; };
    const auto is_unchanged = [&](Buffer input) {
      const auto changes_it = [&](Buffer x) {
        return x == input || graph_.storage(x).place.overlaps(graph_.storage(input).place);
      };
      return std::none_of(original_.begin() + index, original_.begin() + now_,
                          [&](const Node& later) { return std::ranges::any_of(later.outputs, changes_it); });
    };
    return node.lane != Lane::communication && !node.routine->needs_rehearsal() &&
           std::ranges::all_of(node.outputs, is_written_once) && std::ranges::all_of(node.inputs, is_unchanged);
  }

  KernelGraph& graph_;
  Uses uses_;
  std::vector<int> starts_, writes_;
  std::vector<Node> original_;
  std::map<int, Buffer> copies_;
  int now_ = 0;
};

}  // namespace

void recompute_activations(KernelGraph& graph) {
  const auto backward = std::ranges::find_if(graph.nodes(), &Node::follows_forward);
  if (backward == graph.nodes().begin()) return;
  const Recomputation done(graph, static_cast<int>(backward - graph.nodes().begin()));
  remove_dead_nodes(graph);
}

}  // namespace lockstep
