#include "layers/catalog/transformer.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "layers/catalog/basic.hpp"
#include "layers/catalog/sequence.hpp"
#include "layers/ops/attention.hpp"
#include "layers/ops/embedding.hpp"
#include "layers/ops/layer_norm.hpp"
#include "layers/ops/linear.hpp"

namespace lockstep::nn {
namespace {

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
    const Value x = features_of(flow);
    const Value weight = scope.parameter("weight", {x.cols()}, Initializer::constant(1, x.cols()));
    const Value bias = scope.parameter("bias", {x.cols()}, Initializer::constant(0, x.cols()));
    return flow.with(normalize_rows(x, weight, bias, eps));
  };
  return {.kind = "layer_norm", .forward = forward, .takes_any_width = true};
}

Layer rms_norm(float eps) {
  const auto forward = [eps](const Scope& scope, const Flow& flow) {
    const Value x = features_of(flow);
    return flow.with(
        lockstep::rms_norm(x, scope.parameter("weight", {x.cols()}, Initializer::constant(1, x.cols())), eps));
  };
  return {.kind = "rms_norm", .forward = forward, .takes_any_width = true};
}

Layer positions(int steps) {
  const auto forward = [steps](const Scope& scope, const Flow& flow) {
    expect_sequence(flow);
    const Value table = scope.parameter("weight", {steps, flow.values.cols()}, Initializer::normal(1));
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
    const Value in_bias = scope.parameter("in_proj_bias", {3 * width}, Initializer::constant(0, 3 * width));
    const Value out_weight = scope.parameter("out_proj.weight", {width, width}, Initializer::for_fan_in(width));
    const Value out_bias = scope.parameter("out_proj.bias", {width}, Initializer::constant(0, width));
    const Value mixed = attend(linear(flow.values, in_weight, in_bias), flow.lengths, options.heads, options.causal);
    return flow.with(linear(mixed, out_weight, out_bias));
  };
  return {.kind = "attention", .forward = forward, .takes_any_width = true};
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
  return {.kind = "tied_dense", .forward = forward, .takes_any_width = true};
}

}  // namespace lockstep::nn
