#include "runtime/compiler/passes/schedule/recomputation.hpp"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <numeric>

#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

// What a forward pass of n nodes has in memory.
struct Footprint {
  std::vector<size_t> saved;     // [n]: the bytes of each node's outputs that backward reads
  std::vector<size_t> crossing;  // [n + 1]: the bytes that pass from the nodes before this one to the rest of forward

  Footprint(const KernelGraph& graph, const Uses& uses, int forward) : saved(forward), crossing(forward + 1) {
    for (int index = 0; index < forward; ++index) {
      for (const Buffer output : graph.nodes()[index].outputs) {
        const std::set<int>& readers = uses.reader_indices(output);
        if (uses.writer_index(output) != index || readers.empty()) continue;
        const size_t bytes = graph.storage(output).bytes();
        if (*readers.rbegin() >= forward) saved[index] += bytes;
        if (*readers.begin() >= forward) continue;
        crossing[index + 1] += bytes;
        crossing[*std::prev(readers.lower_bound(forward)) + 1] -= bytes;
      }
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  }
};

struct Segments {
  std::vector<int> starts;  // for each node, the first node of its segment
  size_t peak = std::numeric_limits<size_t>::max();
};

// The cuts that keep the least, among those whose segments save at most `budget` bytes each or are single nodes.
Segments cut_within(const Footprint& footprint, size_t budget) {
  const auto count = static_cast<int>(footprint.saved.size());
  std::vector<size_t> kept(count + 1);
  std::vector<int> last_start(count + 1);
  std::deque<int> starts;  // within the budget, those that no later one beats
  size_t saved = 0;        // from `earliest` on
  for (int end = 1, earliest = 0; end <= count; ++end) {
    while (!starts.empty() && kept[starts.back()] > kept[end - 1]) starts.pop_back();
    starts.push_back(end - 1);
    saved += footprint.saved[end - 1];
    while (saved > budget && earliest < end - 1) saved -= footprint.saved[earliest++];
    while (starts.front() < earliest) starts.pop_front();
    last_start[end] = starts.front();
    kept[end] = kept[starts.front()] + footprint.crossing[end];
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
        write_counts_(graph.buffer_count()),
        writes_(graph.nodes()),
        original_(std::exchange(graph.nodes(), {})) {
    for (const Node& node : original_) {
      for (const Buffer output : node.outputs) ++write_counts_[output.id()];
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
      if (!copies_.contains(input.id())) repeat(original_[uses_.writer_index(input)]);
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
    const int writer = uses_.writer_index(value);
    if (writer < 0 || writer >= std::ssize(starts_) || starts_[writer] == starts_.back()) return true;
    const std::set<int>& readers = uses_.reader_indices(value);
    const auto backward = readers.lower_bound(static_cast<int>(starts_.size()));
    const bool crosses = backward != readers.begin() && starts_[*std::prev(backward)] != starts_[writer];
    return crosses || (!copies_.contains(value.id()) && !can_repeat(writer));
  }

  // Not if it communicates or updates anything in place, nor if what it read has changed since.
  bool can_repeat(int index) const {
    const Node& node = original_[index];
    const auto is_written_once = [&](Buffer x) { return !is_persistent(x) && write_counts_[x.id()] == 1; };
    const auto is_unchanged = [&](Buffer input) { return !writes_.change(input, index, now_); };
    return node.lane != Lane::communication && !node.routine->needs_rehearsal() &&
           std::ranges::all_of(node.outputs, is_written_once) && std::ranges::all_of(node.inputs, is_unchanged);
  }

  KernelGraph& graph_;
  Uses uses_;
  std::vector<int> starts_, write_counts_;
  Writes writes_;
  std::vector<Node> original_;
  std::map<int, Buffer> copies_;
  int now_ = 0;
};

}  // namespace

void recompute_activations(KernelGraph& graph) {
  const auto backward = std::ranges::find_if(graph.nodes(), &Node::follows_forward);
  if (!graph.target().recomputes || backward == graph.nodes().begin()) return;
  const Recomputation done(graph, static_cast<int>(backward - graph.nodes().begin()));
}

}  // namespace lockstep
