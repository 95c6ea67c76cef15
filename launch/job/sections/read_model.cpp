#include <fmt/core.h>

#include <algorithm>

#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/section_options.hpp"
#include "layers/catalog/basic.hpp"
#include "layers/catalog/blocks.hpp"

namespace lockstep {
namespace {

class ModelReader {
 public:
  explicit ModelReader(int vocabulary) : vocabulary_(vocabulary), names_(names_in(layer_registry())) {
    names_.insert(names_.end(), {"residual", "repeat"});
  }

  // `ends_model` is for a list whose output a loss may score.
  std::vector<Layer> read_list(const Entry& entry, int depth, bool ends_model = false) {
    if (depth > kDeepestNesting) entry.refuse(fmt::format("lists of layers nest more than {} deep", kDeepestNesting));
    const std::vector<Entry> items = entry.list();
    std::vector<Layer> layers;
    for (const Entry& item : items) read_item(item, depth, ends_model && &item == &items.back(), layers);
    return layers;
  }

  std::vector<nn::Block> read_blocks(const Entry& entry) {
    std::vector<nn::Block> blocks;
    for (const auto& [name, keys] : entry.named()) {
      count(name);
      nn::Block& block = blocks.emplace_back(nn::Block{.name = name.text(), .from = {}, .origin = name.place()});
      if (block.name == "scaled") name.refuse("this name is kept for the figure valid_scaled_loss; choose another");
      if (!keys.is_map() || (layer_registry().contains(block.name) && !Section(keys).find("from")))
        name.refuse(
            "expected a block, such as {from: input, layers: [relu]}; in a list of layers, each starts with '- '");
      keys.section([&](Section& inner) { read_block(inner, block); });
    }
    return blocks;
  }

 private:
  static constexpr int kDeepestNesting = 16;
  static constexpr int kMostLayers = 20'000;

  void count(const Entry& item) {
    if (++count_ > kMostLayers) item.refuse(fmt::format("the model is past the limit of {} layers", kMostLayers));
  }

  void read_block(Section& keys, nn::Block& block) {
    for (const Entry& source : keys.required("from").one_or_more()) block.from.push_back(source.text());
    if (const auto join = keys.find("join"))
      block.join = static_cast<nn::Join>(join->one_of({nn::kJoinNames.begin(), nn::kJoinNames.end()}));
    const auto layers = keys.find("layers");
    if (layers && !(layers->is_list() && layers->node().size() == 0)) block.layers = read_list(*layers, 0, true);
  }

  void read_item(const Entry& item, int depth, bool is_last, std::vector<Layer>& layers) {
    count(item);
    if (vocabulary_ == kVocabularyOfEmbedding && !layers.empty()) vocabulary_ = layers[0].vocabulary;
    item.choice(names_, [&](size_t index, Section& keys) {
      const auto name = keys.find("name");
      if (const std::string& kind = names_[index]; kind != "repeat") {
        const Layer layer = kind == "residual" ? read_residual(keys, depth + 1) : read_registered(kind, keys, is_last);
        layers.push_back(layer.named(name ? name->text() : ""));
      } else if (name) {
        layers.push_back(nn::sequential(read_repeat(keys, depth + 1)).named(name->text()));
      } else {
        std::ranges::move(read_repeat(keys, depth + 1), std::back_inserter(layers));
      }
    });
  }

  Layer read_registered(const std::string& kind, Section& keys, bool is_last) const {
    SectionOptions options(keys);
    options.vocabulary = std::max(vocabulary_, 0);
    options.is_last = is_last;
    return layer_registry().at(kind)(options);
  }

  Layer read_residual(Section& keys, int depth) {
    nn::ResidualOptions options{read_list(keys.required("body"), depth)};
    const auto shortcut = keys.find("shortcut");
    if (shortcut && !(shortcut->is_list() && shortcut->node().size() == 0))
      options.shortcut = read_list(*shortcut, depth);
    options.dropout = SectionOptions(keys).number("dropout", 0, kFraction);
    return nn::residual(options);
  }

  std::vector<Layer> read_repeat(Section& keys, int depth) {
    std::vector<Layer> layers;
    for (int64_t left = keys.required("times").whole({1, kLargestWholeNumber}); left > 0; --left)
      std::ranges::move(read_list(keys.required("body"), depth), std::back_inserter(layers));
    return layers;
  }

  int vocabulary_;
  std::vector<std::string> names_;
  int count_ = 0;
};

}  // namespace

Layer read_model(const Entry& entry, int vocabulary, const Names& inputs, const Names& heads) {
  ModelReader reader(vocabulary);
  if (!entry.is_map()) {
    if (inputs.size() > 1)
      entry.refuse("a list of layers takes one input; for several, write the model as named blocks");
    return nn::sequential(reader.read_list(entry, 0, true));
  }
  const std::vector<nn::Block> blocks = reader.read_blocks(entry);
  nn::check_wiring(blocks, inputs, heads, entry.place());
  return nn::blocks(blocks);
}

}  // namespace lockstep
