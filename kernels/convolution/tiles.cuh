// Convolution on Hopper's tensor cores, whose result goes straight into a pass of batch normalization. That saves
// reading it again, and often writing it. This file has the shapes; tile_team.cuh runs them.
#pragma once

#include "kernels/batch_norm/gradient.cuh"
#include "kernels/batch_norm/normalize.cuh"

namespace lockstep {

// A tile is two units of 64 output channels by 128 pixels. Each block keeps to one column of tiles, and its two
// teams take turns: one multiplies while the other runs the pass on its last tile.
struct Tiles {
  static constexpr int kUnitChannels = 64, kUnitPixels = 128;
  static constexpr int kDepth = 64;  // input channels in one step
  static constexpr int kTeams = 2, kTeamThreads = 128, kThreads = (kTeams + 1) * kTeamThreads;
  static constexpr int kRowBytes = 2 * kDepth, kTileBytes = 2 * 2 * kUnitChannels * kUnitPixels;
  static constexpr int kRingBytes = 160 << 10, kBarriersAt = kRingBytes + kTeams * kTileBytes;
  static constexpr int kSharedBytes = kBarriersAt + 128;

  Window window;
  int batch, inputs, outputs;  // the last two count channels
  int transposes;              // for an image's gradient, the filter is mirrored and its channels trade places
  int multiprocessors;
  int backwards = 0;
  int pass_buffer = 0;     // the pass's input that the convolution's result stands for
  int product_buffer = 0;  // where that result is also stored, unless this is 0

  constexpr int pixels() const { return batch * window.height.output() * window.width.output(); }
  constexpr int channels() const { return outputs % (2 * kUnitChannels) == 0 ? 2 * kUnitChannels : kUnitChannels; }
  constexpr int rows() const { return 2 * kUnitChannels * kUnitPixels / channels(); }
  constexpr int columns() const { return outputs / channels(); }
  constexpr int per_column() const { return ceil_div(pixels(), rows()); }
  constexpr int blocks_per_column() const { return smaller(multiprocessors / columns(), per_column()); }
  constexpr int parts() const { return kTeams * blocks_per_column(); }
  constexpr int steps_per_tap() const { return ceil_div(inputs, kDepth); }
  constexpr int stage_bytes() const { return (channels() + rows()) * kRowBytes; }
  constexpr int stages() const { return kRingBytes / stage_bytes(); }
};

// Each of these takes the image and the filter, then the buffers of its pass.

struct ConvolveMoments {
  static constexpr const char* kName = "ConvolveMoments";
  static constexpr const char* kHeader = "kernels/convolution/tile_team.cuh";
  Tiles tiles;
  BatchMoments pass;
};

struct ConvolveNormalize {
  static constexpr const char* kName = "ConvolveNormalize";
  static constexpr const char* kHeader = "kernels/convolution/tile_team.cuh";
  Tiles tiles;
  BatchNormalize pass;
};

struct ConvolveSums {
  static constexpr const char* kName = "ConvolveSums";
  static constexpr const char* kHeader = "kernels/convolution/tile_team.cuh";
  Tiles tiles;
  BatchNormSums pass;
};

struct ConvolveGradient {
  static constexpr const char* kName = "ConvolveGradient";
  static constexpr const char* kHeader = "kernels/convolution/tile_team.cuh";
  Tiles tiles;
  BatchNormGradient pass;
};

}  // namespace lockstep
