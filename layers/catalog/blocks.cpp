#include "layers/catalog/blocks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "kernels/core/error.hpp"
#include "layers/catalog/basic.hpp"

namespace lockstep::nn {
namespace {

using Names = std::vector<std::string>;

[[noreturn]] void refuse_block(const Block& block, const std::string& problem) {
  refuse("{}: {}", block.origin.empty() ? "block " + block.name : block.origin, problem);
}

std::string input_name(const std::string& name) { return name.empty() ? kUnnamedInput : name; }

std::map<std::string, const Block*> by_name(const std::vector<Block>& blocks) {
  std::map<std::string, const Block*> all;
  for (const Block& block : blocks) {
    if (block.name.empty() || block.name.find_first_of("./\\") != std::string::npos)
      refuse_block(block, "a block needs a name without dots and slashes, since its tensors are named after it");
    if (block.from.empty()) refuse_block(block, "`from` must name an input or another block");
    if (!all.emplace(block.name, &block).second) refuse_block(block, "two blocks have this name; rename one");
  }
  return all;
}

// Each after those that it takes, and otherwise as given.
std::vector<Block> in_order_of_use(const std::vector<Block>& blocks) {
  const auto all = by_name(blocks);
  std::vector<Block> ordered;
  std::set<std::string> placed;
  const auto is_due = [&](const std::string& name) { return all.contains(name) && !placed.contains(name); };
  for (const Block& block : blocks) {
    for (Names path(is_due(block.name) ? 1 : 0, block.name); !path.empty();) {
      const Block& last = *all.at(path.back());
      const auto next = std::ranges::find_if(last.from, is_due);
      if (next == last.from.end()) {
        placed.insert(ordered.emplace_back(last).name);
        path.pop_back();
      } else if (const auto again = std::ranges::find(path, *next); again != path.end()) {
        refuse_block(*all.at(*next), fmt::format("the blocks form a cycle: {}, which takes {}; change one `from`",
                                                 fmt::join(again, path.end(), ", which takes "), *next));
      } else {
        path.push_back(*next);
      }
    }
  }
  return ordered;
}

std::set<std::string> taken_by(const std::vector<Block>& blocks) {
  std::set<std::string> taken;
  for (const Block& block : blocks) taken.insert(block.from.begin(), block.from.end());
  return taken;
}

std::string block_of_head(const std::vector<Block>& blocks, const std::string& head) {
  if (!head.empty()) return head;
  const std::set<std::string> taken = taken_by(blocks);
  const auto last = std::ranges::find_if(blocks.rbegin(), blocks.rend(),
                                         [&](const Block& block) { return !taken.contains(block.name); });
  return (last == blocks.rend() ? blocks.back() : *last).name;
}

Layer as_layer(const Block& block) {
  Layer layer =
      block.layers.empty()
          ? Layer{.kind = "", .forward = [](const Scope&, const Flow& flow) { return flow; }, .takes_any_width = true}
          : sequential(block.layers);
  layer.kind = "block";
  return layer;
}

struct Network {
  std::vector<Block> blocks;  // in the order of use
  std::vector<Layer> layers;  // one for each

  Flows operator()(const Scope& scope, const Flows& inputs, const Names& heads) const {
    Flows flows;
    Names given;
    for (const auto& [name, flow] : inputs) flows[given.emplace_back(input_name(name))] = flow;
    check_wiring(blocks, given, heads);
    const std::set<std::string> taken = taken_by(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Block& block = blocks[i];
      const bool is_scored = !taken.contains(block.name) || std::ranges::count(heads, block.name) > 0;
      try {
        std::vector<NamedFlow> parts;
        parts.reserve(block.from.size());
        for (const std::string& name : block.from) parts.push_back({name, flows.at(name)});
        const Flow input = scope.graph().in_layer(block.name + " (block)", [&] { return join(parts, block.join); });
        flows[block.name] = scope.apply(layers[i], block.name, input, is_scored);
      } catch (const InputError& error) {
        refuse_block(block, error.what());
      }
    }
    Flows outputs;
    for (const std::string& head : heads) outputs[head] = flows.at(block_of_head(blocks, head));
    return outputs;
  }
};

}  // namespace

void check_wiring(const std::vector<Block>& blocks, const Names& inputs, const Names& heads,
                  const std::string& origin) {
  const auto all = by_name(blocks);
  Names known(inputs.size());
  std::ranges::transform(inputs, known.begin(), input_name);
  const std::set<std::string> given(known.begin(), known.end());
  for (const Block& block : blocks) known.push_back(block.name);
  for (const Block& block : blocks) {
    if (given.contains(block.name)) refuse_block(block, "an input has this name too; rename one of them");
    for (const std::string& name : block.from) {
      if (all.contains(name) || given.contains(name)) continue;
      refuse_block(block, fmt::format("`from` names '{}', which is neither an input nor a block; known are {}", name,
                                      fmt::join(known, ", ")));
    }
  }
  std::set<std::string> used = taken_by(blocks);
  for (const std::string& head : heads) {
    const std::string name = block_of_head(blocks, head);
    if (!all.contains(name))
      refuse("{}: no block is named '{}'; name a head after the block that it scores", origin, head);
    used.insert(name);
  }
  for (const Block& block : blocks) {
    if (!used.contains(block.name))
      refuse_block(block,
                   "no block takes this one and no loss scores it; name it in a `from` or in `loss`, or remove it");
  }
  for (const std::string& name : given) {
    if (!used.contains(name))
      refuse("{}: no block takes the input '{}'; name it in a `from`, or remove it", origin, name);
  }
}

Layer blocks(const std::vector<Block>& given) {
  if (given.empty()) refuse("the model has no blocks");
  Network network{in_order_of_use(given), {}};
  const auto all = by_name(network.blocks);
  Layer model{.kind = "blocks", .forward = {}};
  for (const Block& block : network.blocks) {
    const int vocabulary = network.layers.emplace_back(as_layer(block)).vocabulary;
    for (const std::string& name : block.from) {
      if (all.contains(name)) continue;
      int& least = model.vocabularies[name];
      if (vocabulary > 0 && block.from.size() == 1) least = least > 0 ? std::min(least, vocabulary) : vocabulary;
    }
  }
  const std::string first = model.vocabularies.begin()->first;
  if (model.vocabularies.size() == 1) model.vocabulary = model.vocabularies.at(first);
  model.is_stateful = std::ranges::any_of(network.layers, &Layer::is_stateful);
  model.takes_any_width = std::ranges::all_of(network.layers, &Layer::takes_any_width);
  // With one input and one output it is a layer like any other.
  model.forward = [network, first](const Scope& scope, const Flow& flow) {
    return network(scope, {{first, flow}}, {""}).at("");
  };
  model.forward_named = std::move(network);
  return model;
}

}  // namespace lockstep::nn
