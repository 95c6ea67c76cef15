#include "layers/catalog/basic.hpp"

#include <algorithm>
#include <set>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/reshape.hpp"
#include "layers/ops/softmax.hpp"

namespace lockstep::nn {
namespace {

// A narrow output costs nothing in float32, and regression targets and scores need its precision.
constexpr int kWidestFloatOutput = 128;

Layer at_each_step(const char* kind, decltype(Layer::forward) forward) {
  return {.kind = kind, .forward = std::move(forward), .takes_any_width = true};
}

Value dropout_of_examples(const Scope& scope, Value x, float rate) {
  if (rate == 0 || !scope.graph().options().training) return x;
  Shape one_each(x.rank(), 1);
  one_each[0] = x.shape()[0];
  return x * scope.dropout(full(scope.graph(), {DType::f32, one_each}, 1), rate);
}

}  // namespace

Value features_of(const Flow& flow) {
  if (flow.values.shape().size() == 4) {
    refuse("its input is images of shape {}; put flatten or global_avg_pool before it",
           to_text(example_shape(flow.values)));
  }
  return flow.values;
}

Layer sequential(std::vector<Layer> layers) {
  if (layers.empty()) refuse("a list of layers is empty");
  std::set<std::string> names;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].name.empty()) layers[i].name = std::to_string(i);
    if (!names.insert(layers[i].name).second) refuse("two layers are named '{}'; rename one", layers[i].name);
  }
  const auto forward = [layers](const Scope& scope, Flow flow) {
    for (const Layer& layer : layers) flow = scope.apply(layer, layer.name, flow, &layer == &layers.back());
    return flow;
  };
  return {.kind = "sequential",
          .forward = forward,
          .vocabulary = layers.front().vocabulary,
          .is_stateful = std::ranges::any_of(layers, &Layer::is_stateful),
          .takes_any_width = std::ranges::all_of(layers, &Layer::takes_any_width)};
}

Layer residual(const ResidualOptions& options) {
  std::vector branches{sequential(options.body).named("body")};
  if (!options.shortcut.empty()) branches.push_back(sequential(options.shortcut).named("shortcut"));
  const auto forward = [branches, rate = options.dropout](const Scope& scope, const Flow& flow) {
    const auto through = [&](const Layer& branch) { return branch.forward(scope.child(branch.name), flow); };
    const Flow body = through(branches[0]);
    const Value skipped = branches.size() > 1 ? through(branches[1]).values : flow.values;
    if (body.values.shape() != skipped.shape()) {
      refuse("its body gives shape {} but its shortcut {}; give it a shortcut that makes them equal",
             to_text(example_shape(body.values)), to_text(example_shape(skipped)));
    }
    return body.with(dropout_of_examples(scope, body.values, rate) + skipped);
  };
  return {.kind = "residual",
          .forward = forward,
          .is_stateful = std::ranges::any_of(branches, &Layer::is_stateful),
          .takes_any_width = std::ranges::all_of(branches, &Layer::takes_any_width)};
}

Layer dense(const DenseOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) {
    const Value x = features_of(flow);
    const auto initializer = Initializer::for_fan_in(x.cols());
    const Value weight = scope.parameter("weight", {options.units, x.cols()}, initializer);
    const Value bias = options.bias ? scope.parameter("bias", {options.units}, initializer) : Value{};
    return flow.with(linear(x, weight, bias, {.float_output = scope.is_last() && options.units <= kWidestFloatOutput}));
  };
  return at_each_step("dense", forward);
}

Layer softmax() {
  return at_each_step("softmax",
                      [](const Scope&, const Flow& flow) { return flow.with(lockstep::softmax(flow.values)); });
}

Layer log_softmax() {
  return at_each_step("log_softmax",
                      [](const Scope&, const Flow& flow) { return flow.with(lockstep::log_softmax(flow.values)); });
}

Layer dropout(float rate) {
  return at_each_step(
      "dropout", [rate](const Scope& scope, const Flow& flow) { return flow.with(scope.dropout(flow.values, rate)); });
}

Layer flatten() {
  return {"flatten", [](const Scope&, const Flow& flow) -> Flow {
            const Value x = flow.values;
            const Shape flat{x.shape()[0], element_count(example_shape(x))};
            if (x.shape().size() == 4) return {channels_first(x, flat)};
            return {reshape(flow.lengths ? weigh(step_mask(flow.lengths, x.shape()), x) : x, flat)};
          }};
}

}  // namespace lockstep::nn
