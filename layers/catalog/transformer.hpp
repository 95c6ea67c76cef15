// The layers of a transformer, besides those that other models share.
#pragma once

#include <limits>
#include <string>

#include "layers/model/layer.hpp"

namespace lockstep::nn {

// Over the last dimension.
Layer layer_norm(float eps = 1e-5F);
constexpr float kRmsNormEps = std::numeric_limits<float>::epsilon();
Layer rms_norm(float eps = kRmsNormEps);

// Adds a learned vector to each of a sequence's steps, of which there may be up to `steps`.
Layer positions(int steps);

struct AttentionOptions {
  int heads = 0;
  bool causal = false;
};
// Self-attention with its projections in and out, as PyTorch's nn.MultiheadAttention.
Layer attention(const AttentionOptions& options);

struct TiedDenseOptions {
  std::string embedding;  // an earlier layer's name, with those of the layers around it
  int units = 0;          // if not 0, it must be that embedding's vocabulary
  bool bias = true;
};
// A dense layer whose weight is an embedding's table.
Layer tied_dense(const TiedDenseOptions& options);

}  // namespace lockstep::nn
