#include "layers/catalog/registry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "layers/catalog/basic.hpp"
#include "layers/catalog/image.hpp"
#include "layers/catalog/sequence.hpp"
#include "layers/catalog/transformer.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {
namespace {

// Required unless `fallback` is above 0.
int read_count(Options& keys, const std::string& key, int fallback = 0) {
  return keys.whole(key, fallback > 0 ? std::optional(fallback) : std::nullopt, {1, 1 << 24});
}

Size2 read_size(Options& keys, const std::string& key, std::optional<std::string> fallback, double least) {
  const auto [height, width] = keys.size(key, std::move(fallback), {least, 1 << 13});
  return {height, width};
}

Layer read_conv2d(Options& keys) {
  return nn::conv2d({.channels = read_count(keys, "channels"),
                     .kernel = read_size(keys, "kernel", {}, 1),
                     .stride = read_size(keys, "stride", "1", 1),
                     .padding = read_size(keys, "padding", "0", 0),
                     .dilation = read_size(keys, "dilation", "1", 1),
                     .groups = keys.whole("groups", 1, kPositive),
                     .bias = keys.flag("bias", true)});
}

Layer read_conv1d(Options& keys) {
  constexpr double kLongest = 1 << 13;
  return nn::conv1d({.channels = read_count(keys, "channels"),
                     .kernel = keys.whole("kernel", {}, {1, kLongest}),
                     .stride = keys.whole("stride", 1, {1, kLongest}),
                     .padding = keys.whole("padding", 0, {0, kLongest}),
                     .dilation = keys.whole("dilation", 1, {1, kLongest}),
                     .groups = keys.whole("groups", 1, kPositive),
                     .bias = keys.flag("bias", true)});
}

Layer read_conv_transpose2d(Options& keys) {
  return nn::conv_transpose2d({.channels = read_count(keys, "channels"),
                               .kernel = read_size(keys, "kernel", {}, 1),
                               .stride = read_size(keys, "stride", "1", 1),
                               .padding = read_size(keys, "padding", "0", 0),
                               .output_padding = read_size(keys, "output_padding", "0", 0),
                               .dilation = read_size(keys, "dilation", "1", 1),
                               .groups = keys.whole("groups", 1, kPositive),
                               .bias = keys.flag("bias", true)});
}

Layer read_upsample(Options& keys) {
  return nn::upsample({read_size(keys, "factor", "2", 1),
                       static_cast<Interpolation>(keys.one_of("mode", "nearest", {"nearest", "bilinear"}))});
}

Layer read_gelu(Options& keys) {
  return keys.flag("exact", false) ? nn::exact_gelu() : nn::activation(Activation::gelu);
}

nn::PoolOptions read_pool(Options& keys) {
  const Size2 kernel = read_size(keys, "kernel", {}, 1);
  return {kernel, read_size(keys, "stride", fmt::format("[{}, {}]", kernel.height, kernel.width), 1),
          read_size(keys, "padding", "0", 0)};
}

Activation read_cell_activation(Options& keys, const std::string& key, const std::string& fallback) {
  const std::vector<std::string> usable{"tanh", "sigmoid", "relu", "identity"};
  return activation_named(usable.at(keys.one_of(key, fallback, usable)));
}

Layer read_recurrent(Options& keys, CellKind cell) {
  nn::RecurrentOptions options{
      .cell = cell,
      .units = read_count(keys, "units"),
      .layers = keys.whole("layers", 1, {1, 256}),
      .bidirectional = keys.flag("bidirectional", false),
      .dropout = keys.number("dropout", 0, kFraction),
      .last_only = keys.one_of("output", "sequence", {"sequence", "last"}) == 1,
      .stateful = keys.flag("stateful", false),
      .activation = read_cell_activation(keys, "activation", "tanh"),
  };
  if (cell != CellKind::rnn) options.gate_activation = read_cell_activation(keys, "gate_activation", "sigmoid");
  if (cell == CellKind::lstm && keys.has("forget_bias"))
    options.forget_bias = keys.number("forget_bias", {}, {-1e6, 1e6});
  if (cell == CellKind::gru) {
    if (keys.one_of("reset", "after", {"after", "before"}) == 1) options.cell = CellKind::gru_reset_before;
    options.update_weighs_new = keys.one_of("update", "old", {"old", "new"}) == 1;
  }
  return nn::recurrent(options);
}

Layer read_dense(Options& keys) {
  if (keys.has("tie"))
    return nn::tied_dense(
        {keys.text("tie"), keys.has("units") ? read_count(keys, "units") : 0, keys.flag("bias", true)});
  return nn::dense({read_count(keys, "units", keys.is_last ? keys.vocabulary : 0), keys.flag("bias", true)});
}

Registry<Layer> built_in_layers() {
  Registry<Layer> layers{
      {"dense", read_dense},
      {"embedding",
       [](Options& keys) {
         return nn::embedding({read_count(keys, "vocab", keys.vocabulary), read_count(keys, "units")});
       }},
      {"rnn", [](Options& keys) { return read_recurrent(keys, CellKind::rnn); }},
      {"lstm", [](Options& keys) { return read_recurrent(keys, CellKind::lstm); }},
      {"gru", [](Options& keys) { return read_recurrent(keys, CellKind::gru); }},
      {"sequence_mean", [](Options&) { return nn::sequence_mean(); }},
      {"sequence_sum", [](Options&) { return nn::sequence_sum(); }},
      {"sequence_max", [](Options&) { return nn::sequence_max(); }},
      {"sequence_first", [](Options&) { return nn::sequence_first(); }},
      {"attention_pool", [](Options&) { return nn::attention_pool(); }},
      {"conv1d", read_conv1d},
      {"rms_norm", [](Options& keys) { return nn::rms_norm(keys.number("eps", nn::kRmsNormEps, kPositive)); }},
      {"layer_norm", [](Options& keys) { return nn::layer_norm(keys.number("eps", 1e-5F, kPositive)); }},
      {"positions", [](Options& keys) { return nn::positions(read_count(keys, "steps")); }},
      {"attention",
       [](Options& keys) {
         return nn::attention({read_count(keys, "heads"), keys.flag("causal", false)});
       }},
      {"conv2d", read_conv2d},
      {"conv_transpose2d", read_conv_transpose2d},
      {"upsample", read_upsample},
      {"patches",
       [](Options& keys) {
         return nn::patches({read_size(keys, "size", {}, 1), read_count(keys, "units"), keys.flag("bias", true)});
       }},
      {"group_norm",
       [](Options& keys) {
         return nn::group_norm({read_count(keys, "groups"), keys.number("eps", 1e-5F, kPositive)});
       }},
      {"max_pool", [](Options& keys) { return nn::max_pool(read_pool(keys)); }},
      {"avg_pool", [](Options& keys) { return nn::avg_pool(read_pool(keys)); }},
      {"global_avg_pool", [](Options&) { return nn::global_avg_pool(); }},
      {"batch_norm",
       [](Options& keys) {
         return nn::batch_norm(
             {keys.number("momentum", 0.1F, {0, 1}), keys.number("eps", 1e-5F, kPositive), keys.flag("sync", true)});
       }},
      {"flatten", [](Options&) { return nn::flatten(); }},
      {"dropout", [](Options& keys) { return nn::dropout(keys.number("rate", 0.5F, kFraction)); }},
      {"softmax", [](Options&) { return nn::softmax(); }},
      {"log_softmax", [](Options&) { return nn::log_softmax(); }},
  };
  for (const std::string& name : nn::activation_names())
    layers[name] = [name](Options&) { return nn::activation(name); };
  layers["gelu"] = read_gelu;
  return layers;
}

Loss read_softmax_cross_entropy(Options& keys) {
  const float smoothing = keys.has("label_smoothing") ? keys.number("label_smoothing", {}, {0, 1}) : 0;
  return nn::softmax_cross_entropy(Normalize::mean_weight, smoothing);
}

Registry<Loss> built_in_losses() {
  return {
      {"mse", [](Options&) { return nn::mse(); }},
      {"huber",
       [](Options& keys) {
         return nn::huber(keys.number("delta", 1, {0, 1e30, true}));
       }},
      {"sigmoid_cross_entropy", [](Options&) { return nn::sigmoid_cross_entropy(); }},
      {"softmax_cross_entropy", read_softmax_cross_entropy},
  };
}

template <class Made>
bool is_same(const Registry<Made>& a, const Registry<Made>& b) {
  return std::ranges::equal(a, b, [](const auto& one, const auto& other) {
    using Function = Made (*)(Options&);
    const auto *x = one.second.template target<Function>(), *y = other.second.template target<Function>();
    return one.first == other.first && one.second.target_type() == other.second.target_type() &&
           (x == nullptr || *x == *y);
  });
}

}  // namespace

Registry<Layer>& layer_registry() {
  static Registry<Layer> layers = built_in_layers();
  return layers;
}

Registry<Loss>& loss_registry() {
  static Registry<Loss> losses = built_in_losses();
  return losses;
}

bool has_own_layers_or_losses() {
  return !is_same(layer_registry(), built_in_layers()) || !is_same(loss_registry(), built_in_losses());
}

}  // namespace lockstep
