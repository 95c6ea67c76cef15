#include "layers/graph/graph.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {

const Spec& Value::spec() const {
  if (graph_ == nullptr) refuse("an operation was given an empty value");
  return graph_->tensor(*this).spec;
}

Value Graph::make(Tensor tensor) {
  tensor.spec.check_size();
  tensors_.push_back(std::make_unique<Tensor>(std::move(tensor)));
  return {*this, static_cast<int>(tensors_.size()) - 1};
}

Value Graph::temporary(Spec spec) { return make({std::move(spec)}); }

Value Graph::persistent(Spec spec, std::shared_ptr<Region> region, size_t offset) {
  const Value value = temporary(std::move(spec));
  tensor(value).place = {std::move(region), offset, value.spec().bytes()};
  return value;
}

Value Graph::opaque(Place place) { return make({{DType::u8, {1}}, std::move(place)}); }

void Graph::add(std::shared_ptr<const Operation> operation, std::vector<Value> inputs, std::vector<Value> outputs) {
  if (inputs.size() + outputs.size() > Buffers::kLimit) {
    fail("{} has more than {} inputs and outputs", operation->name(), Buffers::kLimit);
  }
  nodes_.push_back({std::move(operation), std::move(inputs), std::move(outputs), lane_, forward_has_ended_, layer_});
}

Value Graph::compute(std::shared_ptr<const Operation> operation, std::vector<Value> inputs, Spec output) {
  const Value result = temporary(std::move(output));
  add(std::move(operation), std::move(inputs), {result});
  return result;
}

void Graph::define_gradient(std::vector<Value> inputs, std::vector<Value> outputs,
                            std::function<void(Gradients&)> apply) {
  if (!options_.training || !accepts_rules_) return;
  std::erase_if(inputs, [&](Value input) { return !input || !tensor(input).needs_gradient; });
  if (inputs.empty()) return;
  for (const Value output : outputs) tensor(output).needs_gradient = true;
  rules_.push_back({std::move(inputs), std::move(outputs), std::move(apply), layer_});
}

std::vector<GradientRule> Graph::take_gradient_rules() {
  accepts_rules_ = false;
  forward_has_ended_ = true;
  return std::move(rules_);
}

const Node* Graph::producer(Value value) const {
  const auto found = std::ranges::find_if(
      nodes_.rbegin(), nodes_.rend(), [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found == nodes_.rend() ? nullptr : &*found;
}

}  // namespace lockstep
