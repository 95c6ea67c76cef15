#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "launch/job/sections/readers.hpp"
#include "layers/catalog/basic.hpp"
#include "layers/catalog/image.hpp"
#include "layers/catalog/sequence.hpp"
#include "layers/catalog/transformer.hpp"

namespace lockstep {
namespace {

// Required unless it has a `fallback`.
int read_count(Section& keys, const std::string& key, int fallback = 0) {
  constexpr Range kCount{1, kLargestWholeNumber};
  return fallback > 0 ? keys.whole(key, fallback, kCount) : static_cast<int>(keys.required(key).whole(kCount));
}

Size2 read_size(const Entry& entry, double least) {
  const Range range{least, 1 << 13};
  if (!entry.is_list()) return static_cast<int>(entry.whole(range));
  const std::vector<Entry> both = entry.list();
  if (both.size() != 2) entry.refuse("expected a number or [height, width]");
  return {static_cast<int>(both[0].whole(range)), static_cast<int>(both[1].whole(range))};
}

nn::Conv2dOptions read_conv2d(Section& keys) {
  return {.channels = read_count(keys, "channels"),
          .kernel = read_size(keys.required("kernel"), 1),
          .stride = read_size(keys.or_default("stride", "1"), 1),
          .padding = read_size(keys.or_default("padding", "0"), 0),
          .dilation = read_size(keys.or_default("dilation", "1"), 1),
          .groups = keys.whole("groups", 1, kPositive),
          .bias = keys.flag("bias", true)};
}

nn::PoolOptions read_pool(Section& keys) {
  const Size2 kernel = read_size(keys.required("kernel"), 1);
  return {kernel, read_size(keys.or_default("stride", fmt::format("[{}, {}]", kernel.height, kernel.width)), 1),
          read_size(keys.or_default("padding", "0"), 0)};
}

Activation read_cell_activation(const Entry& entry) {
  constexpr std::array kUsable = {Activation::tanh, Activation::sigmoid, Activation::relu, Activation::identity};
  std::vector<std::string> names;
  std::ranges::transform(kUsable, std::back_inserter(names),
                         [](Activation kind) { return kActivationNames[static_cast<int>(kind)]; });
  return kUsable.at(entry.one_of(names));
}

Layer read_recurrent(Section& keys, CellKind cell) {
  nn::RecurrentOptions options{
      .cell = cell,
      .units = read_count(keys, "units"),
      .layers = keys.whole("layers", 1, {1, 256}),
      .bidirectional = keys.flag("bidirectional", false),
      .dropout = keys.number("dropout", 0, kFraction),
      .last_only = keys.or_default("output", "sequence").one_of({"sequence", "last"}) == 1,
      .stateful = keys.flag("stateful", false),
      .activation = read_cell_activation(keys.or_default("activation", "tanh")),
  };
  if (cell != CellKind::rnn)
    options.gate_activation = read_cell_activation(keys.or_default("gate_activation", "sigmoid"));
  if (cell == CellKind::lstm) {
    if (const auto bias = keys.find("forget_bias")) options.forget_bias = bias->number({-1e6, 1e6});
  }
  if (cell == CellKind::gru) {
    if (keys.or_default("reset", "after").one_of({"after", "before"}) == 1) options.cell = CellKind::gru_reset_before;
    options.update_weighs_new = keys.or_default("update", "old").one_of({"old", "new"}) == 1;
  }
  return nn::recurrent(options);
}

Layer read_tied_dense(Section& keys, const Entry& tie) {
  return nn::tied_dense({tie.text(), keys.find("units") ? read_count(keys, "units") : 0, keys.flag("bias", true)});
}

struct LayerKind {
  std::string name;
  std::function<Layer(Section&)> read;
};

std::vector<LayerKind> layer_kinds(int vocabulary, bool is_last) {
  std::vector<LayerKind> kinds = {
      {"dense",
       [=](Section& keys) {
         if (const auto tie = keys.find("tie")) return read_tied_dense(keys, *tie);
         return nn::dense({read_count(keys, "units", is_last ? vocabulary : 0), keys.flag("bias", true)});
       }},
      {"embedding",
       [=](Section& keys) {
         return nn::embedding({read_count(keys, "vocab", vocabulary), read_count(keys, "units")});
       }},
      {"rnn", [](Section& keys) { return read_recurrent(keys, CellKind::rnn); }},
      {"lstm", [](Section& keys) { return read_recurrent(keys, CellKind::lstm); }},
      {"gru", [](Section& keys) { return read_recurrent(keys, CellKind::gru); }},
      {"sequence_mean", [](Section&) { return nn::sequence_mean(); }},
      {"layer_norm", [](Section& keys) { return nn::layer_norm(keys.number("eps", 1e-5F, kPositive)); }},
      {"positions", [](Section& keys) { return nn::positions(read_count(keys, "steps")); }},
      {"attention",
       [](Section& keys) {
         return nn::attention({read_count(keys, "heads"), keys.flag("causal", false)});
       }},
      {"conv2d", [](Section& keys) { return nn::conv2d(read_conv2d(keys)); }},
      {"max_pool", [](Section& keys) { return nn::max_pool(read_pool(keys)); }},
      {"avg_pool", [](Section& keys) { return nn::avg_pool(read_pool(keys)); }},
      {"global_avg_pool", [](Section&) { return nn::global_avg_pool(); }},
      {"batch_norm",
       [](Section& keys) {
         return nn::batch_norm(
             {keys.number("momentum", 0.1F, {0, 1}), keys.number("eps", 1e-5F, kPositive), keys.flag("sync", true)});
       }},
      {"flatten", [](Section&) { return nn::flatten(); }},
      {"dropout", [](Section& keys) { return nn::dropout(keys.number("rate", 0.5F, kFraction)); }},
      {"softmax", [](Section&) { return nn::softmax(); }},
      {"log_softmax", [](Section&) { return nn::log_softmax(); }},
  };
  for (int i = 0; i < kActivationCount; ++i) {
    kinds.push_back({kActivationNames[i], [i](Section&) { return nn::activation(static_cast<Activation>(i)); }});
  }
  return kinds;
}

class ModelReader {
 public:
  explicit ModelReader(int vocabulary) : vocabulary_(vocabulary) {}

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
    std::vector<LayerKind> kinds = layer_kinds(std::max(vocabulary_, 0), is_last);
    kinds.push_back({"residual", [=, this](Section& keys) { return read_residual(keys, depth + 1); }});
    std::vector<std::string> names;
    std::ranges::transform(kinds, std::back_inserter(names), &LayerKind::name);
    names.emplace_back("repeat");
    item.choice(names, [&](size_t index, Section& keys) {
      const auto name = keys.find("name");
      if (index < kinds.size()) {
        layers.push_back(kinds[index].read(keys).named(name ? name->text() : ""));
      } else if (name) {
        layers.push_back(nn::sequential(read_repeat(keys, depth + 1)).named(name->text()));
      } else {
        std::ranges::move(read_repeat(keys, depth + 1), std::back_inserter(layers));
      }
    });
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
    for (int left = read_count(keys, "times"); left > 0; --left)
      std::ranges::move(read_list(keys.required("body"), depth), std::back_inserter(layers));
    return layers;
  }

  int vocabulary_;
  int count_ = 0;
};

}  // namespace

Layer read_model(const Entry& entry, int vocabulary) {
  return nn::sequential(ModelReader(vocabulary).read_list(entry, 0));
}

}  // namespace lockstep
