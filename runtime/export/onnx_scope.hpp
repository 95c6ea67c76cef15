// For a program that writes some kind of layer into ONNX itself, in place of the layer's operations.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "layers/model/layer.hpp"
#include "runtime/formats/models/onnx_graph.hpp"

namespace lockstep {

// A batch between two layers, in PyTorch's layout.
struct OnnxFlow {
  std::string values;
  std::string valid{};  // [batch, steps, 1] as booleans; empty unless the batch holds sequences

  OnnxFlow with(std::string other) const { return {std::move(other), valid}; }
  // Where the features are, or an image's channels.
  int64_t channel_axis() const { return valid.empty() ? 1 : 2; }
};

struct OnnxScope;

// By the kind of layer.
using OnnxForms = std::map<std::string, std::function<OnnxFlow(const OnnxScope&, const Layer&, const OnnxFlow&)>>;

// A layer's view of the export.
struct OnnxScope {
  OnnxGraph& graph;
  const NamedTensors& weights;
  std::string prefix{};

  const HostTensor& tensor(const std::string& name) const { return weights.at(prefix + name); }
  std::string parameter(const std::string& name) const { return graph.constant(tensor(name), prefix + name); }

  // x W^T + b over the last dimension, for the parameters of those names. The bias may be absent.
  std::string linear(const std::string& x, const std::string& weight, const std::string& bias) const;
  // With zeros at padded steps.
  std::string masked(const OnnxFlow& flow) const;
  // The number of valid steps, [batch, 1], as floats.
  std::string lengths(const OnnxFlow& flow) const;
};

}  // namespace lockstep
