#include "runtime/replica/named_weights.hpp"

#include <algorithm>
#include <utility>

#include "kernels/core/error.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

void replace_on_host(const Parameters& parameters, const NamedTensors& tensors, HostWeights& weights) {
  std::shared_ptr<std::vector<float>> frozen;
  for (const auto& [name, tensor] : tensors) {
    const Parameter* own = parameters.find(name);
    if (own == nullptr) refuse("the model has no tensor {}; weights() lists those that it has", name);
    check_holds(tensors, *own, "set_weights");
    const Bank bank = own->placement.bank;
    if (bank == Bank::frozen && !frozen)
      weights.frozen = frozen = std::make_shared<std::vector<float>>(*weights.frozen);
    own->pack(tensor.values, bank == Bank::frozen  ? *frozen
                             : own->is_trainable() ? weights.trainable
                                                   : weights.statistics);
    if (own->is_trainable() && !weights.raw.empty()) own->pack(tensor.values, weights.raw);
  }
}

// All ranks have the same models, and so the same error.
const Parameter& counterpart(const Parameters& others, const Parameter& tensor) {
  const Parameter* other = others.find(tensor.name);
  if (other == nullptr || other->shape != tensor.shape || other->stored.shape != tensor.stored.shape) {
    throw SharedError(fmt::format("the other trainer has no tensor {} of shape {}; name the layers alike in both",
                                  tensor.name, to_text(tensor.shape)),
                      true);
  }
  if (tensor.working_type != DType::f32 && other->working_type != tensor.working_type) {
    throw SharedError(
        fmt::format("the other trainer has no bf16 copy of {}; give both one precision, or use set_weights",
                    tensor.name),
        true);
  }
  return *other;
}

}  // namespace

void replace_weights(Replica& replica, const NamedTensors& tensors) {
  HostWeights weights;
  replica.rank.world.together([&] {
    if (!replica.rank.world.is_root()) return;
    weights = replica.weights.download();
    replace_on_host(replica.parameters, tensors, weights);
  });
  replica.weights.adopt(std::move(weights));
}

void copy_weights(Replica& from, Replica& to, const Patterns& patterns) {
  std::vector<std::pair<const Parameter*, const Parameter*>> copies;
  for (const Parameter* tensor : to.parameters.tensors()) {
    if (matches(patterns, tensor->name)) copies.emplace_back(&counterpart(from.parameters, *tensor), tensor);
  }
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(copies, [&](const auto& copy) { return matches({pattern}, copy.second->name); }))
      throw SharedError(fmt::format("the pattern '{}' matches no tensor; weights() lists them", pattern), true);
  }
  for (const auto& [theirs, own] : copies) to.weights.copy_tensor(from.weights, *theirs, *own);
}

}  // namespace lockstep
