// Between tensors by name, in PyTorch's element order, and whole banks as the device has them.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/formats/models/safetensors.hpp"

namespace lockstep {

// A model's banks in host memory.
struct HostWeights {
  std::vector<float> trainable{};  // as evaluation reads them: the average, where one is kept
  std::vector<float> raw{};        // beside an average, as the optimizer left them. If empty, they equal it
  std::vector<float> statistics{};
  std::shared_ptr<const std::vector<float>> frozen{};  // shared by all copies
};

using ValuesOf = std::function<std::vector<float>(const Parameter&)>;

HostWeights pack_weights(const Parameters& parameters, const ValuesOf& values_of);
// All but the raw weights, with `prefix` before each name.
NamedTensors unpack_weights(const Parameters& parameters, const HostWeights& weights, const std::string& prefix = "");

// The same for a buffer that mirrors the trainable weights, such as a moment of the optimizer.
std::vector<float> pack_trainable(const Parameters& parameters, const ValuesOf& values_of);
NamedTensors unpack_trainable(const Parameters& parameters, std::span<const float> bank, const std::string& prefix);

}  // namespace lockstep
