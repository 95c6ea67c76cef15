#include "runtime/compiler/passes/norms/norm_fusion.hpp"

#include <algorithm>
#include <optional>

#include "kernels/batch_norm/gradient.cuh"
#include "kernels/batch_norm/normalize.cuh"
#include "kernels/core/portable.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/matching/uses.hpp"

namespace lockstep {
namespace {

// The kernels that read one gradient: BatchNormSums, and BatchNormGradient unless the norm's input needs no gradient.
struct Backward {
  Node *sums = nullptr, *gradient = nullptr;
  bool has_other_readers = false;

  Backward(const Uses& uses, Node& first) : sums(&first) {
    for (Node* reader : uses.readers(first["dy"])) {
      if (body_of<BatchNormGradient>(reader) != nullptr && (*reader)["scaling"] == first["scaling"]) {
        gradient = reader;
      } else if (reader != sums) {
        has_other_readers = true;
      }
    }
  }
};

bool sums_one_norm(const Node* node) {
  const auto* sums = body_of<BatchNormSums>(node);
  return sums != nullptr && sums->pass.norms == 1;
}

template <class Body>
void join(Uses& uses, Node& both, Node& other) {
  Body body = *body_of<Body>(&both);
  body.pass.norms = 2;
  NamedBuffers second = other.named();
  uses.change(other, [&] { other = {}; });
  uses.change(both, [&] {
    both.extend(portable(body), {{"second_x", second["x"]},
                                 {"second_scaling", second["scaling"]},
                                 {"second_sums", second["sums"]},
                                 {"second_totals", second["totals"]},
                                 {"second_dx", second["dx"]}});
  });
}

// The second norm's nodes move up, and its kernels join the first one's.
void pair_with_later_norm(Uses& uses, Node& node) {
  const std::vector<Node*> all = uses.readers(node["dy"]);
  const auto partner = std::ranges::find_if(all, [&](const Node* other) {
    return other > &node && sums_one_norm(other) && (*other)["presence"] == node["presence"] &&
           (*other)["dy"] == node["dy"];
  });
  if (partner == all.end()) return;
  const Backward first(uses, node);
  const Backward second(uses, **partner);
  if (first.gradient == nullptr || second.gradient == nullptr || second.sums < first.gradient) return;
  join<BatchNormSums>(uses, *first.sums, *second.sums);
  join<BatchNormGradient>(uses, *first.gradient, *second.gradient);
  uses.change({first.gradient, second.gradient}, [&] { std::rotate(first.gradient, second.sums, second.gradient); });
}

// What a norm's incoming gradient is made from.
struct Sources {
  IncomingGradient incoming{};
  NamedBuffers buffers{};
};

// The mask that a norm writes for the ReLU whose slope `slopes` holds. Empty if it is anything else.
Buffer mask_for(Uses& uses, Buffer slopes) {
  const Node* map = uses.writer(slopes);
  Node* node = is_plain_map(map, Opcode::slope, Activation::relu) ? uses.writer(map->inputs.front()) : nullptr;
  const auto* norm = body_of<BatchNormalize>(node);
  if (norm == nullptr || norm->relu == 0) return {};
  if (norm->writes_mask == 0) {
    BatchNormalize body = *norm;
    body.writes_mask = 1;
    const Buffer mask = slopes.graph().temporary({DType::u8, {int64_t{slopes.rows()} * slopes.layout().packs(), 1}});
    uses.change(*node, [&] { node->extend(portable(body), {{"mask", mask}}); });
  }
  return (*node)["mask"];
}

// Describes `gradient` by the sum and the unpooling that make it, where nothing else needs their results.
Sources take_apart(const Uses& uses, Buffer gradient) {
  const auto own_writer = [&](Buffer x) { return uses.sole_reader(x) != nullptr ? uses.writer(x) : nullptr; };
  const Node* sum = own_writer(gradient);
  Sources sources{{.plain = 0}};
  for (const Buffer term : is_plain_map(sum, Opcode::add) ? sum->inputs : std::vector{gradient}) {
    const auto* unpool = body_of<Unpool>(own_writer(term));
    if (unpool == nullptr || unpool->shape.window.taps() > BatchNormalizePool::kMostTaps ||
        sources.incoming.unpools != 0) {
      sources.buffers[sources.incoming.plain++ == 0 ? "dy" : "second_dy"] = term;
      continue;
    }
    sources.incoming.unpools = 1;
    sources.incoming.pool = unpool->shape;
    NamedBuffers pooled = own_writer(term)->named();
    sources.buffers.insert({{"pooled_dy", pooled["pooled_dy"]}, {"winners", pooled["winners"]}});
  }
  return sources;
}

// Nothing unless `maker` applies the gradient of a ReLU that a norm took in.
std::optional<Sources> sources_of(Uses& uses, const Node* maker) {
  if (const auto* unpool = body_of<Unpool>(maker); unpool != nullptr && unpool->shape.takes_max != 0) {
    const Buffer winners = (*maker)["winners"];
    if (body_of<BatchNormalizePool>(uses.writer(winners)) == nullptr) return std::nullopt;
    return Sources{{0, 1, 0, unpool->shape}, {{"pooled_dy", (*maker)["pooled_dy"]}, {"winners", winners}}};
  }
  if (!is_plain_map(maker, Opcode::multiply)) return std::nullopt;
  for (const Buffer slopes : maker->inputs) {
    const Buffer mask = mask_for(uses, slopes);
    if (!mask) continue;
    Sources sources = take_apart(uses, input_beside(*maker, slopes));
    sources.incoming.masks = 1;
    sources.buffers["mask"] = mask;
    return sources;
  }
  return std::nullopt;
}

template <class Body>
void read_sources(Uses& uses, Node& node, const Sources& sources) {
  Body body = *body_of<Body>(&node);
  body.pass.incoming = sources.incoming;
  uses.change(node, [&] { node.extend(portable(body), sources.buffers); });
}

void take_in_relu(Uses& uses, Node& node) {
  const Buffer dy = node["dy"];
  Node* maker = uses.writer(dy);
  const std::optional<Sources> sources = sources_of(uses, maker);
  if (!sources) return;
  const Backward backward(uses, node);
  read_sources<BatchNormSums>(uses, node, *sources);
  if (!backward.has_other_readers && sources->incoming.plain + sources->incoming.unpools == 1) {
    if (backward.gradient != nullptr) read_sources<BatchNormGradient>(uses, *backward.gradient, *sources);
    return;
  }
  // The sums move to the maker's place, and store the gradient in its stead.
  BatchNormSums body = *body_of<BatchNormSums>(&node);
  body.keeps_gradient = 1;
  NamedBuffers buffers = node.named();
  buffers["kept_dy"] = dy;
  uses.change(node, [&] { node = {}; });
  uses.change(*maker, [&] { maker->become(portable(body), buffers); });
}

}  // namespace

void pair_batch_norm_gradients(KernelGraph& graph) {
  Uses uses(graph);
  for (Node& node : graph.nodes()) {
    if (sums_one_norm(&node)) pair_with_later_norm(uses, node);
  }
}

void relu_into_batch_norm_gradient(KernelGraph& graph) {
  Uses uses(graph);
  for (Node& node : graph.nodes()) {
    if (body_of<BatchNormSums>(&node) != nullptr) take_in_relu(uses, node);
  }
}

}  // namespace lockstep
