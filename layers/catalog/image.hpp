// Layers for images.
#pragma once

#include <optional>

#include "layers/model/layer.hpp"
#include "layers/ops/image.hpp"

namespace lockstep::nn {

struct Conv2dOptions {
  int channels = 0;
  Size2 kernel{};
  Size2 stride = 1, padding = 0, dilation = 1;
  int groups = 1;
  bool bias = true;
};
Layer conv2d(const Conv2dOptions& options);

struct ConvTranspose2dOptions {
  int channels = 0;
  Size2 kernel{};
  Size2 stride = 1, padding = 0, output_padding = 0, dilation = 1;
  int groups = 1;
  bool bias = true;
};
Layer conv_transpose2d(const ConvTranspose2dOptions& options);

struct UpsampleOptions {
  Size2 factor = 2;
  Interpolation mode = Interpolation::nearest;
};
Layer upsample(const UpsampleOptions& options = {});

struct PatchesOptions {
  Size2 size{};
  int units = 0;
  bool bias = true;
};
// An image as a sequence: a step for each patch, line by line. The tensors are those of a conv2d with that stride.
Layer patches(const PatchesOptions& options);

struct PoolOptions {
  Size2 kernel{};
  std::optional<Size2> stride{};  // by default the kernel
  Size2 padding = 0;
};
Layer max_pool(const PoolOptions& options);
Layer avg_pool(const PoolOptions& options);
Layer global_avg_pool();

// Also for features and for sequences, whose last dimension is the channels.
struct BatchNormOptions {
  float momentum = 0.1F, eps = 1e-5F;
  bool sync = true;  // whether the statistics are those of the global batch, or of each rank's share
};
Layer batch_norm(const BatchNormOptions& options = {});

// Also for features, and for the valid steps of sequences.
struct GroupNormOptions {
  int groups = 0;
  float eps = 1e-5F;
};
Layer group_norm(const GroupNormOptions& options);

}  // namespace lockstep::nn
