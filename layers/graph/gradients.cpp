#include "layers/graph/gradients.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {

void Gradients::derive(Value loss, const std::function<void(Value, Value)>& complete) {
  Graph& graph = loss.graph();
  const std::vector<GradientRule> rules = graph.take_gradient_rules();
  std::map<int, int> uses_left;
  for (const GradientRule& rule : rules) {
    for (const Value input : rule.inputs) ++uses_left[input.id()];
  }

  Gradients gradients;
  gradients.seed_ = gradients.found_[loss.id()] = full(graph, loss.spec(), 1);
  for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule) {
    if (std::ranges::any_of(rule->outputs, [&](Value output) { return static_cast<bool>(gradients.of(output)); }))
      graph.in_layer(rule->layer, [&] { rule->apply(gradients); });
    for (const Value input : rule->inputs) {
      if (--uses_left[input.id()] > 0 || !graph.tensor(input).is_parameter || !gradients.of(input)) continue;
      graph.on(gradients.lane_of(input), [&] { complete(input, gradients.of(input)); });
    }
  }
}

Value Gradients::of(Value output) const {
  const auto entry = found_.find(output.id());
  return entry == found_.end() ? Value{} : entry->second;
}

void Gradients::add(Value input, const std::function<Value()>& contribution) {
  if (!input || !input.graph().tensor(input).needs_gradient) return;
  Graph& graph = input.graph();
  const bool is_parameter = graph.tensor(input).is_parameter;
  graph.on(is_parameter ? lane_of(input) : Lane::compute, [&] {
    const Value part = contribution();
    if (part.shape() != input.shape()) {
      fail("a gradient of shape {} was given for a value of shape {}", to_text(part.shape()), to_text(input.shape()));
    }
    const Value earlier = of(input);
    found_[input.id()] = cast(earlier ? earlier + part : part, is_parameter ? DType::f32 : graph.compute_type());
  });
}

Lane Gradients::lane_of(Value parameter) {
  if (!lanes_.contains(parameter.id())) lanes_[parameter.id()] = parameter.graph().next_side_lane();
  return lanes_[parameter.id()];
}

Value with_gradient(Value x, Value y, const std::function<Value(Value)>& backward) {
  x.graph().define_gradient({x}, {y},
                            [=](Gradients& gradients) { gradients.add(x, [&] { return backward(gradients.of(y)); }); });
  return y;
}

}  // namespace lockstep
