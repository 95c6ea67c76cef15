#include "runtime/compiler/graph/kernel_graph.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {

const Spec& Buffer::spec() const {
  if (graph_ == nullptr) fail("a kernel was given an empty buffer");
  return graph_->storage(*this).spec;
}

int Node::position_of(std::string_view name) const {
  const OperandNames names = routine->operand_names();
  if (const auto input = std::ranges::find(names.inputs, name); input != names.inputs.end())
    return static_cast<int>(input - names.inputs.begin());
  const auto output = std::ranges::find(names.outputs, name);
  if (output == names.outputs.end()) fail("{} has no operand named {}", routine->name(), name);
  return static_cast<int>(std::ssize(inputs) + (output - names.outputs.begin()));
}

Buffer Node::operator[](std::string_view name) const {
  const size_t position = position_of(name);
  return position < inputs.size() ? inputs[position] : outputs.at(position - inputs.size());
}

NamedBuffers Node::named() const {
  const OperandNames names = routine->operand_names();
  NamedBuffers buffers;
  for (size_t i = 0; i < names.inputs.size(); ++i) buffers[names.inputs[i]] = inputs.at(i);
  for (size_t i = 0; i < names.outputs.size(); ++i) buffers[names.outputs[i]] = outputs.at(i);
  return buffers;
}

void Node::become(std::shared_ptr<const Routine> other, const NamedBuffers& buffers) {
  routine = std::move(other);
  const auto picked = [&](const std::vector<std::string_view>& names) {
    std::vector<Buffer> found;
    for (const std::string_view name : names) {
      const auto entry = buffers.find(name);
      if (entry == buffers.end() || !entry->second) fail("{} was given no {}", routine->name(), name);
      found.push_back(entry->second);
    }
    return found;
  };
  const OperandNames names = routine->operand_names();
  inputs = picked(names.inputs);
  outputs = picked(names.outputs);
}

void Node::extend(std::shared_ptr<const Routine> other, NamedBuffers changes) {
  changes.merge(named());
  become(std::move(other), changes);
}

Buffer KernelGraph::make(Storage storage) {
  storage.spec.check_size();
  storages_.push_back(std::make_unique<Storage>(std::move(storage)));
  return {*this, static_cast<int>(storages_.size()) - 1};
}

Buffer KernelGraph::temporary(Spec spec) { return make({std::move(spec)}); }

Buffer KernelGraph::persistent(Spec spec, std::shared_ptr<Region> region, size_t offset) {
  const Buffer value = temporary(std::move(spec));
  storage(value).place = {std::move(region), offset, value.spec().bytes()};
  return value;
}

Buffer KernelGraph::opaque(Place place) { return make({{DType::u8, {1}}, std::move(place)}); }

void KernelGraph::add(std::shared_ptr<const Routine> routine, std::vector<Buffer> inputs, std::vector<Buffer> outputs) {
  if (inputs.size() + outputs.size() > Buffers::kLimit) {
    fail("{} has more than {} inputs and outputs", routine->name(), Buffers::kLimit);
  }
  nodes_.push_back({std::move(routine), std::move(inputs), std::move(outputs), lane_, forward_has_ended_, layer_});
}

void KernelGraph::add(std::shared_ptr<const Routine> routine, const NamedBuffers& buffers) {
  Node node{};
  node.become(std::move(routine), buffers);
  add(std::move(node.routine), std::move(node.inputs), std::move(node.outputs));
}

Buffer KernelGraph::compute(std::shared_ptr<const Routine> routine, std::vector<Buffer> inputs, Spec output) {
  const Buffer result = temporary(std::move(output));
  add(std::move(routine), std::move(inputs), {result});
  return result;
}

void KernelGraph::define_gradient(std::vector<Buffer> inputs, std::vector<Buffer> outputs,
                                  std::function<void(Gradients&)> apply) {
  if (!target_.training || !accepts_rules_) return;
  std::erase_if(inputs, [&](Buffer input) { return !input || !storage(input).needs_gradient; });
  if (inputs.empty()) return;
  for (const Buffer output : outputs) storage(output).needs_gradient = true;
  rules_.push_back({std::move(inputs), std::move(outputs), std::move(apply), layer_});
}

std::vector<GradientRule> KernelGraph::take_gradient_rules() {
  accepts_rules_ = false;
  forward_has_ended_ = true;
  return std::move(rules_);
}

const Node* KernelGraph::producer(Buffer value) const {
  const auto found = std::ranges::find_if(
      nodes_.rbegin(), nodes_.rend(), [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found == nodes_.rend() ? nullptr : &*found;
}

}  // namespace lockstep
