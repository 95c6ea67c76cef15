#include "runtime/compiler/graph/kernel_graph.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {

const Spec& Buffer::spec() const {
  if (graph_ == nullptr) fail("a kernel was given an empty buffer");
  return graph_->storage(*this).spec;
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
