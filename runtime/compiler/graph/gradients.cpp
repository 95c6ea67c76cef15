#include "runtime/compiler/graph/gradients.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/compiler/graph/maps.hpp"

namespace lockstep {

void Gradients::derive(const std::vector<Buffer>& losses, const std::function<void(Buffer, Buffer)>& complete) {
  KernelGraph& graph = losses[0].graph();
  const std::vector<GradientRule> rules = graph.take_gradient_rules();
  std::map<int, int> uses_left;
  for (const GradientRule& rule : rules) {
    for (const Buffer input : rule.inputs) ++uses_left[input.id()];
  }

  Gradients gradients;
  for (const Buffer loss : losses) {
    const Buffer ones = gradients.found_[loss.id()] = emit::full(graph, loss.spec(), 1);
    gradients.seeds_.insert(ones.id());
  }
  for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule) {
    if (std::ranges::any_of(rule->outputs, [&](Buffer output) { return static_cast<bool>(gradients.of(output)); }))
      graph.in_layer(rule->layer, [&] { rule->apply(gradients); });
    for (const Buffer input : rule->inputs) {
      if (--uses_left[input.id()] > 0 || !graph.storage(input).is_parameter || !gradients.of(input)) continue;
      graph.on(gradients.lane_of(input), [&] { complete(input, gradients.of(input)); });
    }
  }
}

Buffer Gradients::of(Buffer output) const {
  const auto entry = found_.find(output.id());
  return entry == found_.end() ? Buffer{} : entry->second;
}

void Gradients::add(Buffer input, const std::function<Buffer()>& contribution) {
  if (!input || !input.graph().storage(input).needs_gradient) return;
  KernelGraph& graph = input.graph();
  const bool is_parameter = graph.storage(input).is_parameter;
  graph.on(is_parameter ? lane_of(input) : Lane::compute, [&] {
    const Buffer part = contribution();
    if (part.shape() != input.shape()) {
      fail("a gradient of shape {} was given for a value of shape {}", to_text(part.shape()), to_text(input.shape()));
    }
    const Buffer earlier = of(input);
    found_[input.id()] =
        emit::cast(earlier ? emit::add(earlier, part) : part, is_parameter ? DType::f32 : graph.compute_type());
  });
}

Lane Gradients::lane_of(Buffer parameter) {
  if (!lanes_.contains(parameter.id())) lanes_[parameter.id()] = parameter.graph().next_side_lane();
  return lanes_[parameter.id()];
}

Buffer with_gradient(Buffer x, Buffer y, const std::function<Buffer(Buffer)>& backward) {
  x.graph().define_gradient({x}, {y},
                            [=](Gradients& gradients) { gradients.add(x, [&] { return backward(gradients.of(y)); }); });
  return y;
}

}  // namespace lockstep
