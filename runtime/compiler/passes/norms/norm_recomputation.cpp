#include "runtime/compiler/passes/norms/norm_recomputation.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "kernels/convolution/tiles.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

constexpr size_t kSmallestWorthIt = size_t{8} << 20U;
// Of all activations. Saving this share costs a step about 3%, and makes up for the masks and the lanes' slack.
constexpr size_t kShareToSave = 7;

// New nodes, by the node that they go before.
using Insertions = std::map<const Node*, std::vector<Node>>;

void insert(KernelGraph& graph, Insertions insertions) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes()) {
    if (const auto entry = insertions.find(&node); entry != insertions.end())
      std::ranges::move(entry->second, std::back_inserter(nodes));
    nodes.push_back(std::move(node));
  }
  graph.nodes() = std::move(nodes);
}

// Gives `reader` a copy of its own of `value`. Returns the node that computes it, which is otherwise like `source`.
Node feed_afresh(Node& reader, Buffer value, Node source) {
  source.outputs = {value.graph().temporary(value.spec())};
  source.lane = reader.lane;
  std::ranges::replace(reader.inputs, value, source.result());
  return source;
}

// A pass that makes the gradient and sums it becomes two, so that each can join a convolution.
void split_sums(Node& node, std::vector<Node>& before) {
  const auto* whole = body_of<BatchNormSums>(&node);
  if (whole == nullptr || whole->keeps_gradient == 0) return;
  const NormGradientPass pass = whole->pass;
  Node& making = before.emplace_back();
  making.become(portable(BatchNormSums{{pass.strips, pass.incoming, 0}, 1}), node.named());
  making.layer = node.layer;
  node.extend(portable(BatchNormSums{{pass.strips, {}, pass.norms}}), {{"dy", making["kept_dy"]}});
}

bool is_a_pass(const Node* node) {
  return body_of<BatchMoments>(node) != nullptr || body_of<BatchNormalize>(node) != nullptr ||
         body_of<BatchNormSums>(node) != nullptr || body_of<BatchNormGradient>(node) != nullptr;
}

// A convolution that widens a few channels takes less time to repeat within each pass than its result takes to read.
bool is_cheaper_than_reading(const KernelGraph& graph, const Node& node) {
  constexpr int kMostChannels = 128;
  const auto* convolution = routine_of<ConvolutionRoutine>(&node);
  if (convolution == nullptr) return false;
  const ConvolutionProblem& p = convolution->problem();
  return p.result == ConvolutionResult::output && p.is_pointwise() && p.channels <= kMostChannels &&
         p.filters >= 4 * p.channels && node["output"].spec().bytes() >= kSmallestWorthIt &&
         !is_persistent(node["output"]) && tiles_for(p, graph.target().gpu);
}

// Returns the bytes saved.
size_t repeat_convolutions(KernelGraph& graph) {
  const Uses uses(graph);
  Insertions insertions;
  size_t saved = 0;
  for (const Node& node : graph.nodes()) {
    if (!is_cheaper_than_reading(graph, node)) continue;
    const Buffer x = node["output"];
    const std::vector<Node*> passes = uses.readers(x);
    // A pass can join one convolution.
    const auto is_free = [&](const Node* pass) { return is_a_pass(pass) && !insertions.contains(pass); };
    if (passes.size() != 4 || !std::ranges::all_of(passes, is_free)) continue;
    saved += x.spec().bytes();
    for (Node* pass : passes) {
      split_sums(*pass, insertions[pass]);
      insertions[pass].push_back(feed_afresh(*pass, x, node));
    }
  }
  insert(graph, std::move(insertions));
  return saved;
}

// A filter's gradient reads a norm's output, which follows from the norm's input. The first layers' are the largest,
// and come last in the backward pass, when there is room.
void repeat_norms(KernelGraph& graph, size_t saved, size_t wanted) {
  const Uses uses(graph);
  Insertions insertions;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend() && saved < wanted; ++node) {
    const auto* convolution = routine_of<ConvolutionRoutine>(&*node);
    if (convolution == nullptr || convolution->problem().result != ConvolutionResult::filter) continue;
    const Buffer y = (*node)["image"];
    const Node* source = uses.writer(y);
    const auto* norm = body_of<BatchNormalize>(source);
    if (norm == nullptr || norm->adds != 0 || y.spec().bytes() < kSmallestWorthIt) continue;
    if (uses.sole_reader((*source)["x"]) != nullptr) continue;  // the input is not kept either
    BatchNormalize body = *norm;
    body.writes_mask = 0;
    Node again{};
    again.become(portable(body), source->named());
    insertions[&*node].push_back(feed_afresh(*node, y, again));
    saved += y.spec().bytes();
  }
  insert(graph, std::move(insertions));
}

}  // namespace

void recompute_around_norms(KernelGraph& graph) {
  if (graph.target().device != DeviceKind::cuda || !graph.target().training) return;
  size_t activations = 0;
  for (const Node& node : graph.nodes()) {
    if (body_of<BatchMoments>(&node) != nullptr) activations += node["x"].spec().bytes();
    if (body_of<BatchNormalize>(&node) != nullptr) activations += node["y"].spec().bytes();
  }
  repeat_norms(graph, repeat_convolutions(graph), activations / kShareToSave);
}

}  // namespace lockstep
