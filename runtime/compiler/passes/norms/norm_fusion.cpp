#include "runtime/compiler/passes/norms/norm_fusion.hpp"

#include <algorithm>

#include "kernels/batch_norm/gradient.cuh"
#include "kernels/batch_norm/normalize.cuh"
#include "kernels/core/portable.hpp"
#include "runtime/compiler/passes/matching/dead_nodes.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// Puts `body` in the place of `last`, whose outputs it takes. What it replaces is dead afterwards.
template <class Body>
void replace(Node& last, const Body& body, std::vector<Buffer> inputs) {
  last.routine = portable(body);
  last.inputs = std::move(inputs);
}

void absorb_sum_and_relu(KernelGraph& graph, Node& node) {
  BatchNormalize body = *body_of<BatchNormalize>(&node);
  Node* reader = sole_reader(node.outputs[0]);
  std::vector<Buffer> inputs = node.inputs;
  if (body.relu != 0) return;
  if (is_plain_map(reader, Opcode::activate, Activation::relu)) {
    body.relu = 1;
  } else if (body.adds == 0 && is_plain_map(reader, Opcode::add) && reader->inputs[0] != reader->inputs[1]) {
    const Buffer addend = reader->inputs[reader->inputs[0] == node.outputs[0] ? 1 : 0];
    const Node* other = graph.producer(addend);
    const auto* norm = body_of<BatchNormalize>(other);
    body.adds = 1;
    if (norm != nullptr && norm->adds + norm->relu == 0 && sole_reader(addend) != nullptr &&
        other->inputs[0] == inputs[0]) {
      body.scales_addend = 1;
      inputs.insert(inputs.end(), {other->inputs[1], other->inputs[2]});
    } else {
      inputs.push_back(addend);
    }
  } else {
    return;
  }
  replace(*reader, body, inputs);
}

// The passes that read one gradient: BatchNormSums, and BatchNormGradient unless the norm's input needs no gradient.
struct Passes {
  Node *sums = nullptr, *gradient = nullptr;
  bool has_other_readers = false;

  explicit Passes(Node& first) : sums(&first) {
    for (Node* reader : readers(first.inputs[1])) {
      if (body_of<BatchNormGradient>(reader) != nullptr && reader->inputs[3] == first.inputs[3]) {
        gradient = reader;
      } else if (reader != sums) {
        has_other_readers = true;
      }
    }
  }
};

// Two norms whose outputs were added: the second one's nodes move up, and its passes join the first one's.
void pair_passes(Node& node) {
  const std::vector<Node*> all = readers(node.inputs[1]);
  const auto is_partner = [&](const Node* other) {
    const auto* sums = body_of<BatchNormSums>(other);
    return other > &node && sums != nullptr && other->inputs[0] == node.inputs[0] && other->inputs[1] == node.inputs[1];
  };
  const auto partner = std::ranges::find_if(all, is_partner);
  if (partner == all.end()) return;
  const Passes first(node);
  const Passes second(**partner);
  if (first.gradient == nullptr || second.gradient == nullptr || second.sums < first.gradient) return;

  const auto join = [](Node& both, Node& other, auto body) {
    body.pass.norms = 2;
    both.routine = portable(body);
    both.inputs.insert(both.inputs.begin() + 4, other.inputs.begin() + 2, other.inputs.begin() + 4);
    both.inputs.insert(both.inputs.end(), other.inputs.begin() + 4, other.inputs.end());
    both.outputs.push_back(other.outputs[0]);
    other = {};
  };
  join(*first.sums, *second.sums, *body_of<BatchNormSums>(first.sums));
  join(*first.gradient, *second.gradient, *body_of<BatchNormGradient>(first.gradient));
  std::rotate(first.gradient, second.sums, second.gradient);
}

// The mask that a fused norm writes for the ReLU whose slope `slopes` holds. Empty if it is anything else.
Buffer mask_for(KernelGraph& graph, Buffer slopes) {
  const Node* map = graph.producer(slopes);
  Node* node = is_plain_map(map, Opcode::slope, Activation::relu) ? writer(map->inputs[0]) : nullptr;
  const auto* norm = body_of<BatchNormalize>(node);
  if (norm == nullptr || norm->relu == 0) return {};
  if (norm->writes_mask == 0) {
    BatchNormalize body = *norm;
    body.writes_mask = 1;
    node->outputs.push_back(graph.temporary({DType::u8, {int64_t{slopes.rows()} * slopes.layout().packs(), 1}}));
    node->routine = portable(body);
  }
  return node->outputs[1];
}

// Describes `gradient` by the sum and the unpooling that make it, where nothing else needs their results.
std::vector<Buffer> take_apart(Buffer gradient, IncomingGradient& incoming) {
  const Node* sum = sole_reader(gradient) != nullptr ? writer(gradient) : nullptr;
  std::vector<Buffer> terms = is_plain_map(sum, Opcode::add) ? sum->inputs : std::vector{gradient};
  incoming.plain = static_cast<int>(terms.size());
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    const Node* node = sole_reader(*term) != nullptr ? writer(*term) : nullptr;
    const auto* unpool = body_of<Unpool>(node);
    if (unpool == nullptr || unpool->shape.window.taps() > BatchNormalizePool::kMostTaps) continue;
    incoming = {incoming.plain - 1, 1, incoming.masks, unpool->shape};
    terms.erase(term);
    terms.insert(terms.end(), node->inputs.begin(), node->inputs.end());
    break;
  }
  return terms;
}

// A max pool that alone reads a norm's ReLU joins that pass, and its winners then stand for the mask too.
bool absorb_pool(Node& node, Node* pool_node) {
  const BatchNormalize& norm = *body_of<BatchNormalize>(&node);
  const auto* pool = body_of<Pool>(pool_node);
  if (norm.relu == 0 || norm.adds != 0 || norm.strips.presence.ragged != 0 || pool == nullptr ||
      pool_node->inputs[0] != node.outputs[0] || pool->shape.takes_max == 0 ||
      pool->shape.window.taps() > BatchNormalizePool::kMostTaps)
    return false;
  const Window& window = pool->shape.window;
  const Strips strips = Strips::for_writing(pool->shape.output, {window.height.output() * window.width.output(), 0});
  replace(*pool_node, BatchNormalizePool{strips, pool->shape}, node.inputs);
  return true;
}

void absorb_relu_gradient(KernelGraph& graph, Node& node) {
  BatchNormSums sums = *body_of<BatchNormSums>(&node);
  Node* product = writer(node.inputs[1]);
  const Buffer mask = is_plain_map(product, Opcode::multiply) ? mask_for(graph, product->inputs[1]) : Buffer{};
  if (!mask) return;
  IncomingGradient& incoming = sums.pass.incoming;
  std::vector<Buffer> sources = take_apart(product->inputs[0], incoming);
  const bool is_pool_alone = incoming.plain == 0 && incoming.pool.takes_max != 0;
  incoming.masks = is_pool_alone && absorb_pool(*writer(mask), writer(sources[1])) ? 0 : 1;
  if (incoming.masks != 0) sources.push_back(mask);

  const auto with_sources = [&](std::vector<Buffer> inputs) {
    inputs.insert(inputs.erase(inputs.begin() + 1), sources.begin(), sources.end());
    return inputs;
  };
  const Passes passes(node);
  if (passes.has_other_readers || incoming.plain + incoming.unpools > 1) {
    sums.keeps_gradient = 1;
    product->outputs.insert(product->outputs.begin(), node.outputs.begin(), node.outputs.end());
    replace(*product, sums, with_sources(node.inputs));
    node = {};
    return;
  }
  if (passes.gradient != nullptr) {
    BatchNormGradient body = *body_of<BatchNormGradient>(passes.gradient);
    body.pass.incoming = incoming;
    replace(*passes.gradient, body, with_sources(passes.gradient->inputs));
  }
  replace(node, sums, with_sources(node.inputs));
}

// Rewrites never add a node, so the others stay where they are until the dead ones go.
template <class Body, class Rewrite>
void for_each(KernelGraph& graph, Rewrite rewrite) {
  for (Node& node : graph.nodes()) {
    if (body_of<Body>(&node) != nullptr) rewrite(node);
  }
  remove_dead_nodes(graph);
}

}  // namespace

bool has_batch_norms(const KernelGraph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return body_of<BatchNormalize>(&node) != nullptr; });
}

void fuse_batch_norms(KernelGraph& graph) {
  for_each<BatchNormalize>(graph, [&](Node& node) { absorb_sum_and_relu(graph, node); });
  for_each<BatchNormSums>(graph, pair_passes);
  for_each<BatchNormSums>(graph, [&](Node& node) { absorb_relu_gradient(graph, node); });
  for_each<BatchNormalize>(graph, [](Node& node) { absorb_pool(node, sole_reader(node.outputs[0])); });
}

}  // namespace lockstep
