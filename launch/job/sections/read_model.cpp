#include <fmt/core.h>

#include <algorithm>

#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/section_options.hpp"
#include "layers/catalog/basic.hpp"

namespace lockstep {
namespace {

class ModelReader {
 public:
  explicit ModelReader(int vocabulary) : vocabulary_(vocabulary), names_(names_in(layer_registry())) {
    names_.insert(names_.end(), {"residual", "repeat"});
  }

  std::vector<Layer> read_list(const Entry& entry, int depth) {
    if (depth > kDeepestNesting) entry.refuse(fmt::format("lists of layers nest more than {} deep", kDeepestNesting));
    const std::vector<Entry> items = entry.list();
    std::vector<Layer> layers;
    for (const Entry& item : items) read_item(item, depth, depth == 0 && &item == &items.back(), layers);
    return layers;
  }

 private:
  static constexpr int kDeepestNesting = 16;
  static constexpr int kMostLayers = 20'000;

  void read_item(const Entry& item, int depth, bool is_last, std::vector<Layer>& layers) {
    if (++count_ > kMostLayers) item.refuse(fmt::format("the model is past the limit of {} layers", kMostLayers));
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

Layer read_model(const Entry& entry, int vocabulary) {
  return nn::sequential(ModelReader(vocabulary).read_list(entry, 0));
}

}  // namespace lockstep
