// Layers for any kind of batch.
#pragma once

#include "kernels/math/activation.cuh"
#include "layers/model/layer.hpp"

namespace lockstep::nn {

// The values for a layer that works on the last dimension. Refuses images.
Value features_of(const Flow& flow);

Layer sequential(std::vector<Layer> layers);

// body(x) + shortcut(x). An empty shortcut passes x on.
struct ResidualOptions {
  std::vector<Layer> body;
  std::vector<Layer> shortcut{};
};
Layer residual(const ResidualOptions& options);

struct DenseOptions {
  int units = 0;
  bool bias = true;
};
Layer dense(const DenseOptions& options);

Layer activation(Activation kind);
inline Layer relu() { return activation(Activation::relu); }
Layer softmax();
Layer log_softmax();
Layer dropout(float rate);
Layer flatten();

}  // namespace lockstep::nn
