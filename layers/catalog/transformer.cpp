#include "layers/catalog/transformer.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "layers/catalog/sequence.hpp"
#include "layers/ops/attention.hpp"
#include "layers/ops/embedding.hpp"
#include "layers/ops/layer_norm.hpp"
#include "layers/ops/linear.hpp"

namespace lockstep::nn {
namespace {

// A vector that starts at `value`, even where train.init draws all other weights.
Value constant_at_first(const Scope& scope, const std::string& name, int64_t size, float value) {
  return scope.parameter(name, {size}, {Initializer::Kind::uniform, 1, 0, size, value});
}

Value table_of(const Scope& scope, const std::string& embedding) {
  const std::vector<LayerSummary>& layers = scope.trace().summary;
  const auto found = std::ranges::find(layers, embedding, &LayerSummary::name);
  if (found == layers.end() || found->kind != "embedding") {
    refuse("tie is '{}', but no embedding before it has that name; layers are named by their index, or by `name`",
           embedding);
  }
  return scope.borrow(embedding + ".weight");
}

}  // namespace

Layer layer_norm(float eps) {
  const auto forward = [eps](const Scope& scope, const Flow& flow) {
    const Value x = flow.values;
    if (x.shape().size() == 4) {
      refuse("its input is images of shape {}; put flatten or global_avg_pool before it", to_text(example_shape(x)));
    }
    const Value weight = constant_at_first(scope, "weight", x.cols(), 1);
    return flow.with(normalize_rows(x, weight, constant_at_first(scope, "bias", x.cols(), 0), eps));
  };
  return {.kind = "layer_norm", .forward = forward, .takes_any_width = true, .options = eps};
}

Layer positions(int steps) {
  const auto forward = [steps](const Scope& scope, const Flow& flow) {
    expect_sequence(flow);
    const Value table = scope.table("weight", {steps, flow.values.cols()}, Initializer::normal(1));
    return flow.with(add_positions(flow.values, table));
  };
  return {.kind = "positions", .forward = forward, .takes_any_width = true};
}

Layer attention(const AttentionOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) {
    expect_sequence(flow);
    const int64_t width = flow.values.cols();
    const auto xavier = Initializer::uniform(std::sqrt(6 / static_cast<float>(width + 3 * width)));
    const Value in_weight = scope.parameter("in_proj_weight", {3 * width, width}, xavier);
    const Value in_bias = constant_at_first(scope, "in_proj_bias", 3 * width, 0);
    const Value out_weight = scope.parameter("out_proj.weight", {width, width}, Initializer::for_fan_in(width));
    const Value out_bias = constant_at_first(scope, "out_proj.bias", width, 0);
    const Value mixed = attend(linear(flow.values, in_weight, in_bias), flow.lengths, options.heads, options.causal);
    return flow.with(linear(mixed, out_weight, out_bias));
  };
  return {.kind = "attention", .forward = forward, .takes_any_width = true, .options = options};
}

Layer tied_dense(const TiedDenseOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) {
    const Value table = table_of(scope, options.embedding);
    if (flow.values.cols() != table.cols())
      refuse("its input has {} features, but the embedding that it is tied to has {}", flow.values.cols(),
             table.cols());
    if (options.units != 0 && options.units != table.rows())
      refuse("it has {} units, but the embedding that it is tied to has {} tokens", options.units, table.rows());
    const auto initializer = Initializer::for_fan_in(table.cols());
    const Value bias = options.bias ? scope.parameter("bias", {table.rows()}, initializer) : Value{};
    return flow.with(linear(flow.values, table, bias));
  };
  return {.kind = "tied_dense", .forward = forward, .takes_any_width = true, .options = options};
}

}  // namespace lockstep::nn
