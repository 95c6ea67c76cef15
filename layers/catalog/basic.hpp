// Layers for any kind of batch.
#pragma once

#include "layers/catalog/activations.hpp"
#include "layers/model/layer.hpp"

namespace lockstep::nn {

// The values for a layer that works on the last dimension. Refuses images.
Value features_of(const Flow& flow);

Layer sequential(std::vector<Layer> layers);

// body(x) + shortcut(x). An empty shortcut passes x on.
struct ResidualOptions {
  std::vector<Layer> body;
  std::vector<Layer> shortcut{};
  float dropout = 0;  // the share of examples that skip the body in training: stochastic depth
};
Layer residual(const ResidualOptions& options);

struct DenseOptions {
  int units = 0;
  bool bias = true;
};
Layer dense(const DenseOptions& options);

Layer softmax();
Layer log_softmax();
Layer dropout(float rate);
Layer flatten();

}  // namespace lockstep::nn
