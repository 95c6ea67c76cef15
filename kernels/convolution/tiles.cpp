#include "kernels/convolution/tiles.hpp"

#include <fmt/core.h>

#include "kernels/core/portable.hpp"

namespace lockstep {
namespace {

constexpr int kMostStepsOfFewTiles = 18;

// An image's gradient is a convolution of the output's.
WindowAxis reversed(const WindowAxis& axis) {
  return {axis.output(), axis.kernel, 1, axis.extent() - 1 - axis.padding, axis.dilation};
}

// The limits of the copy engine.
bool can_copy(const WindowAxis& axis) {
  return axis.stride <= 8 && axis.extent() <= 64 && axis.padding >= 0 && axis.padding < axis.extent();
}

}  // namespace

std::optional<Tiles> tiles_for(const ConvolutionProblem& p, const GpuTraits& gpu) {
  if (gpu.capability != 90 || p.type != DType::bf16 || p.groups != 1 || p.result == ConvolutionResult::filter ||
      examples_at_once(p) < p.batch)
    return std::nullopt;
  const auto& [height, width] = p.window;
  Tiles tiles{p.window, p.batch, p.channels, p.filters, 0, gpu.multiprocessors};
  if (p.result == ConvolutionResult::image) {
    if (height.stride * width.stride > 1) return std::nullopt;
    tiles = {{reversed(height), reversed(width)}, p.batch, p.filters, p.channels, 1, gpu.multiprocessors};
  }
  const bool fits = tiles.outputs % Tiles::kUnitChannels == 0 && 2 * tiles.inputs > Tiles::kDepth &&
                    4 * tiles.columns() <= gpu.multiprocessors && can_copy(tiles.window.height) &&
                    can_copy(tiles.window.width);
  // A few long tiles would leave most of the GPU idle.
  const bool spreads = 2 * tiles.per_column() * tiles.columns() >= gpu.multiprocessors ||
                       tiles.window.taps() * tiles.steps_per_tap() <= kMostStepsOfFewTiles;
  return fits && spreads ? std::optional(tiles) : std::nullopt;
}

std::shared_ptr<const Routine> tiled_routine(const Tiles& tiles, KernelSource body) {
  const auto& [height, width] = tiles.window;
  const auto [filters, channels] =
      tiles.transposes != 0 ? std::pair(tiles.inputs, tiles.outputs) : std::pair(tiles.outputs, tiles.inputs);
  body.blocks = tiles.blocks_per_column() * tiles.columns();
  body.threads = Tiles::kThreads;
  body.shared_bytes = Tiles::kSharedBytes;
  body.fills_multiprocessor = true;
  body.maps = {{.sizes = {tiles.inputs, width.input, height.input, tiles.batch},
                .box = {Tiles::kDepth, tiles.rows()},
                .strides = {1, width.stride, height.stride, 1},
                .first_corner = {-width.padding, -height.padding},
                .last_corner = {width.padding + 1 - width.extent(), height.padding + 1 - height.extent()}},
               {.sizes = {channels, tiles.window.taps(), filters},
                .box = {Tiles::kDepth, 1, Tiles::kUnitChannels},
                .strides = {1, 1, 1}}};
  return gpu_only(std::move(body),
                  fmt::format("{}x{}x{}", tiles.pixels(), tiles.outputs, tiles.window.taps() * tiles.inputs));
}

}  // namespace lockstep
