#include <fmt/core.h>

#include <algorithm>

#include "launch/job/readers.hpp"
#include "layers/catalog/basic.hpp"
#include "layers/catalog/image.hpp"

namespace lockstep {
namespace {

int read_count(Section& keys, const std::string& key) { return static_cast<int>(keys.required(key).whole(kPositive)); }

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

struct LayerKind {
  std::string name;
  std::function<Layer(Section&)> read;
};

std::vector<LayerKind> layer_kinds() {
  std::vector<LayerKind> kinds = {
      {"dense",
       [](Section& keys) {
         return nn::dense({read_count(keys, "units"), keys.flag("bias", true)});
       }},
      {"conv2d", [](Section& keys) { return nn::conv2d(read_conv2d(keys)); }},
      {"max_pool", [](Section& keys) { return nn::max_pool(read_pool(keys)); }},
      {"avg_pool", [](Section& keys) { return nn::avg_pool(read_pool(keys)); }},
      {"global_avg_pool", [](Section&) { return nn::global_avg_pool(); }},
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

}  // namespace

Layer read_model(const Entry& entry) {
  const std::vector<LayerKind> kinds = layer_kinds();
  std::vector<std::string> names;
  std::ranges::transform(kinds, std::back_inserter(names), &LayerKind::name);
  std::vector<Layer> layers;
  for (const Entry& item : entry.list()) {
    item.choice(names, [&](size_t index, Section& keys) {
      const auto name = keys.find("name");
      layers.push_back(kinds[index].read(keys).named(name ? name->text() : ""));
    });
  }
  return nn::sequential(std::move(layers));
}

Loss read_loss(const Entry& entry) {
  const std::vector<Loss> losses = {nn::mse(), nn::sigmoid_cross_entropy(), nn::softmax_cross_entropy()};
  std::vector<std::string> names;
  std::ranges::transform(losses, std::back_inserter(names), &Loss::name);
  Loss loss;
  entry.choice(names, [&](size_t index, Section& keys) {
    loss = losses[index];
    loss.normalize = static_cast<Normalize>(keys.or_default("normalize", "count").one_of({"count", "weight"}));
  });
  return loss;
}

}  // namespace lockstep
