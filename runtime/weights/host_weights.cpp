#include "runtime/weights/host_weights.hpp"

namespace lockstep {
namespace {

std::vector<float> pack(const Parameters& parameters, Bank bank, const ValuesOf& values_of) {
  std::vector<float> packed(parameters.floats(bank));
  for (const Parameter* tensor : parameters.tensors()) {
    if (tensor->placement.bank == bank) tensor->pack(values_of(*tensor), packed);
  }
  return packed;
}

NamedTensors unpack(const Parameters& parameters, Bank bank, std::span<const float> packed, const std::string& prefix) {
  NamedTensors tensors;
  for (const Parameter* tensor : parameters.tensors()) {
    if (tensor->placement.bank == bank) tensors[prefix + tensor->name] = {tensor->shape, tensor->unpack(packed)};
  }
  return tensors;
}

}  // namespace

HostWeights pack_weights(const Parameters& parameters, const ValuesOf& values_of) {
  return {.trainable = pack(parameters, Bank::trainable, values_of),
          .statistics = pack(parameters, Bank::statistics, values_of),
          .frozen = std::make_shared<const std::vector<float>>(pack(parameters, Bank::frozen, values_of))};
}

NamedTensors unpack_weights(const Parameters& parameters, const HostWeights& weights, const std::string& prefix) {
  NamedTensors tensors = unpack(parameters, Bank::trainable, weights.trainable, prefix);
  tensors.merge(unpack(parameters, Bank::statistics, weights.statistics, prefix));
  tensors.merge(unpack(parameters, Bank::frozen, *weights.frozen, prefix));
  return tensors;
}

std::vector<float> pack_trainable(const Parameters& parameters, const ValuesOf& values_of) {
  return pack(parameters, Bank::trainable, values_of);
}

NamedTensors unpack_trainable(const Parameters& parameters, std::span<const float> bank, const std::string& prefix) {
  return unpack(parameters, Bank::trainable, bank, prefix);
}

}  // namespace lockstep
