#include "runtime/compiler/passes/norms/norm_recomputation.hpp"

#include <set>

#include "kernels/convolution/tiles.hpp"
#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

constexpr size_t kSmallestWorthIt = size_t{8} << 20U;
// Of all activations. Saving this share costs a step about 3%, and makes up for the masks and the lanes' slack.
constexpr size_t kShareToSave = 7;

// Gives the node at `index` a copy of its own of `value`, which `source` computes. Returns the node's new index.
size_t feed_afresh(KernelGraph& graph, size_t index, Buffer value, Node source) {
  Node& reader = graph.nodes()[index];
  source.outputs = {graph.temporary(value.spec())};
  source.lane = reader.lane;
  std::ranges::replace(reader.inputs, value, source.outputs[0]);
  graph.nodes().insert(graph.nodes().begin() + static_cast<ptrdiff_t>(index), std::move(source));
  return index + 1;
}

// A pass that makes the gradient and sums it becomes two, so that each can join a convolution.
size_t split_sums(KernelGraph& graph, size_t index) {
  Node& node = graph.nodes()[index];
  const auto* whole = body_of<BatchNormSums>(&node);
  if (whole == nullptr || whole->keeps_gradient == 0) return index;
  const NormGradientPass pass = whole->pass;
  const auto norms = node.inputs.begin() + pass.x_buffer(0);
  Node making{
      portable(BatchNormSums{{pass.strips, pass.incoming, 0}, 1}), {node.inputs.begin(), norms}, {node.outputs.back()}};
  making.layer = node.layer;
  node.inputs.insert(node.inputs.erase(node.inputs.begin() + 1, norms), node.outputs.back());
  node.outputs.pop_back();
  node.routine = portable(BatchNormSums{{pass.strips, {}, pass.norms}});
  graph.nodes().insert(graph.nodes().begin() + static_cast<ptrdiff_t>(index), std::move(making));
  return index + 1;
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
         p.filters >= 4 * p.channels && node.outputs[0].spec().bytes() >= kSmallestWorthIt &&
         writer(node.outputs[0]) == &node && tiles_for(p, graph.target().gpu);
}

// Returns the bytes saved.
size_t repeat_convolutions(KernelGraph& graph) {
  std::vector<Node> cheap;
  std::set<const Node*> taken;  // a pass can join one convolution
  for (const Node& node : graph.nodes()) {
    if (!is_cheaper_than_reading(graph, node)) continue;
    const std::vector<Node*> passes = readers(node.outputs[0]);
    const auto is_free = [&](const Node* pass) { return is_a_pass(pass) && !taken.contains(pass); };
    if (passes.size() != 4 || !std::ranges::all_of(passes, is_free)) continue;
    taken.insert(passes.begin(), passes.end());
    cheap.push_back(node);
  }
  size_t saved = 0;
  for (const Node& source : cheap) {
    const Buffer x = source.outputs[0];
    saved += x.spec().bytes();
    for (size_t index = 0; index < graph.nodes().size(); ++index) {
      if (std::ranges::count(graph.nodes()[index].inputs, x) > 0)
        index = feed_afresh(graph, split_sums(graph, index), x, source);
    }
  }
  return saved;
}

// A filter's gradient reads a norm's output, which follows from the norm's input. The first layers' are the largest,
// and come last in the backward pass, when there is room.
void repeat_norms(KernelGraph& graph, size_t saved, size_t wanted) {
  for (size_t index = graph.nodes().size(); index-- > 0 && saved < wanted;) {
    const auto* convolution = routine_of<ConvolutionRoutine>(&graph.nodes()[index]);
    if (convolution == nullptr || convolution->problem().result != ConvolutionResult::filter) continue;
    const Buffer y = graph.nodes()[index].inputs[0];
    const Node* source = writer(y);
    const auto* norm = body_of<BatchNormalize>(source);
    if (norm == nullptr || norm->adds != 0 || y.spec().bytes() < kSmallestWorthIt) continue;
    if (sole_reader(source->inputs[1]) != nullptr) continue;  // the input is not kept either
    BatchNormalize body = *norm;
    body.writes_mask = 0;
    feed_afresh(graph, index, y, {portable(body), source->inputs, {}});
    saved += y.spec().bytes();
  }
}

}  // namespace

void recompute_around_norms(KernelGraph& graph) {
  if (graph.target().device != DeviceKind::cuda || !graph.target().training) return;
  size_t activations = 0;
  for (const Node& node : graph.nodes()) {
    if (body_of<BatchMoments>(&node) != nullptr) activations += node.inputs[1].spec().bytes();
    if (body_of<BatchNormalize>(&node) != nullptr) activations += node.outputs[0].spec().bytes();
  }
  repeat_norms(graph, repeat_convolutions(graph), activations / kShareToSave);
  remove_dead_nodes(graph);
}

}  // namespace lockstep
