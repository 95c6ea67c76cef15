// A convolution of few channels with its bias, activation and max pooling, which never stores the full-size image.
// A warp multiplies 16 pooled pixels by 32 filters once for each place in the pooling window, so that a thread meets
// all that compete for a maximum. pooled_warps.cuh has the GPU's code.
#pragma once

#include "kernels/math/activation.cuh"
#include "kernels/math/layout.cuh"
#include "kernels/math/window.cuh"

namespace lockstep {

struct PooledGeometry {
  static constexpr int kPixels = 16, kFilters = 32;
  static constexpr int kMostTerms = 159, kLargestKernel = 15, kMostPlaces = 9;
  Window convolution, pooling;
  Layout image, weight;  // bf16; the weight is [filters, taps * channels]
  Layout output, winners;
  Activation activation;
  int has_bias;

  constexpr int tiles() const { return ceil_div(output.rows, +kPixels); }
  constexpr int slabs() const { return ceil_div(output.cols, +kFilters); }
  // One load takes this many neighbouring terms: all channels of a pixel, if it has few.
  constexpr int terms_per_load() const { return image.cols <= 4 ? image.cols : 1; }
  constexpr int loads() const { return weight.cols / terms_per_load(); }
};

// image, weight, float32 bias (if any) -> output, winners
struct PooledConvolution {
  static constexpr const char* kName = "PooledConvolution";
  static constexpr const char* kHeader = "kernels/convolution/pooled_warps.cuh";
  static constexpr int kWarps = 4;
  PooledGeometry shape;
  int parts;  // blocks for each slab

  template <class Fixed>
  static void run(const Buffers& buffers);
};

// image, output, its gradient, winners -> parts of the weight's gradient [parts, stored elements] and of the bias's
struct PooledConvolutionGradient {
  static constexpr const char* kName = "PooledConvolutionGradient";
  static constexpr const char* kHeader = "kernels/convolution/pooled_warps.cuh";
  static constexpr int kWarps = 8;
  PooledGeometry shape;
  int parts;

  template <class Fixed>
  static void run(const Buffers& buffers);
};

}  // namespace lockstep
