#include "runtime/data/image_files/resample.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/core/host_loop.hpp"
#include "kernels/math/base.cuh"

namespace lockstep {
namespace {

constexpr uint32_t kWholeWeight = 1U << 16U;
// The decoder's own shrinking blurs a little, so the filter is left at least this factor.
constexpr int kLeastFiltered = 2;

// Each output is a weighted sum of `taps` neighbouring pixels of the shrunken image.
struct Filter {
  Filter(const Stretch& axis, int shrink);

  int count, taps;
  int begin = 0, end = 0;         // the pixels that any output needs
  std::vector<int> firsts;        // [count]
  std::vector<uint32_t> weights;  // [count, taps]; an output's sum to kWholeWeight, or to 0 for a black one
};

Filter::Filter(const Stretch& axis, int shrink) : count(axis.count), firsts(count) {
  const double scale = static_cast<double>(axis.size) / shrink / axis.resized;
  const double reach = std::max(scale, 1.0);
  const auto centre_of = [&](int output) {
    return static_cast<double>(axis.first) / shrink +
           (std::clamp(axis.offset + output, 0, axis.resized - 1) + 0.5) * scale;
  };
  const auto edge = [&](double place) {
    return std::clamp(static_cast<int>(std::lround(place)), axis.first / shrink,
                      ceil_div(axis.first + axis.size, shrink));
  };
  begin = edge(centre_of(0) - reach);
  end = edge(centre_of(count - 1) + reach);
  taps = std::min(static_cast<int>(std::ceil(2 * reach)), end - begin);
  weights.resize(static_cast<size_t>(count) * taps);
  for (int output = 0; output < count; ++output) {
    const double centre = centre_of(output);
    const int first = firsts[output] = std::min(edge(centre - reach), end - taps);
    if (axis.offset + output < 0 || axis.offset + output >= axis.resized) continue;
    const auto height_at = [&](int tap) { return std::max(0.0, reach - std::abs(first + tap + 0.5 - centre)); };
    double total = 0;
    for (int tap = 0; tap < taps; ++tap) total += height_at(tap);
    // Rounding the running sum keeps the total exact.
    double sum = 0;
    uint32_t given = 0;
    for (int tap = 0; tap < taps; ++tap) {
      sum += height_at(tap);
      given += weights[output * taps + tap] = static_cast<uint32_t>(std::lrint(sum / total * kWholeWeight)) - given;
    }
  }
}

// Where the outputs go, which turns the image as it is shown.
template <class Level>
struct Canvas {
  Level* corner;
  ptrdiff_t row_step, col_step, channel_step;
  int channels;
};

using Colour = uint32_t __attribute__((vector_size(16)));

// Down the columns first, which is a plain loop over a whole row's levels. Its sums keep 16 bits: for bytes, 8 of those
// are below the point.
template <class Level>
LOCKSTEP_HOST_LOOP void filter(const PixelsOf<Level>& pixels, const Filter& rows, const Filter& cols,
                               const Canvas<Level> canvas) {
  constexpr unsigned kBits = 8 * sizeof(Level);
  const size_t levels = Pixels::kLevels * (cols.end - cols.begin);
  std::vector<uint32_t> line(levels);
  uint32_t* __restrict sums = line.data();
  const int taps = cols.taps;
  for (int row = 0; row < rows.count; ++row) {
    std::fill_n(sums, levels, 1U << (kBits - 1));
    for (int tap = 0; tap < rows.taps; ++tap) {
      const uint32_t weight = rows.weights[row * rows.taps + tap];
      if (weight == 0) continue;
      const Level* __restrict from = pixels.at(rows.firsts[row] + tap, cols.begin);
      for (size_t i = 0; i < levels; ++i) sums[i] += weight * from[i];
    }
    for (size_t i = 0; i < levels; ++i) sums[i] >>= kBits;

    Level* out = canvas.corner + row * canvas.row_step;
    const uint32_t* weight = cols.weights.data();
    for (const int begin = cols.begin; const int first : cols.firsts) {
      const uint32_t* from = sums + Pixels::kLevels * (first - begin);
      Colour colour = Colour{} + (1U << (31 - kBits));
      for (int tap = 0; tap < taps; ++tap) colour += *weight++ * read_as<Colour>(from + Pixels::kLevels * tap);
      colour >>= 32 - kBits;
      if (canvas.channels == 1) {
        *out = (19595 * colour[0] + 38470 * colour[1] + 7471 * colour[2] + (1U << 15U)) >> 16U;  // ITU-R BT.601
      } else {
        for (int i = 0; i < 3; ++i) out[i * canvas.channel_step] = colour[i];
      }
      out += canvas.col_step;
    }
  }
}

// The same stretch, counted from the other end of an axis of `size` pixels.
template <class Level>
void reverse(Stretch& axis, int size, Level*& corner, ptrdiff_t& step) {
  axis.first = size - axis.first - axis.size;
  axis.offset = axis.resized - axis.offset - axis.count;
  corner += (axis.count - 1) * step;
  step = -step;
}

}  // namespace

template <class Level>
void resample(ImageFile& image, Stretch rows, Stretch cols, int channels, Level* out) {
  Canvas<Level> canvas{out, cols.count, 1, rows.count * cols.count, channels};
  if (image.is_transposed()) {
    std::swap(rows, cols);
    std::swap(canvas.row_step, canvas.col_step);
  }
  if (image.reverses_rows()) reverse(rows, image.height(), canvas.corner, canvas.row_step);
  if (image.reverses_cols()) reverse(cols, image.width(), canvas.corner, canvas.col_step);
  const int spare = std::min(rows.size / rows.resized, cols.size / cols.resized) / kLeastFiltered;
  int shrink = image.most_shrink();
  while (shrink > 1 && shrink > spare) shrink /= 2;
  const Filter down(rows, shrink);
  const Filter across(cols, shrink);
  if constexpr (sizeof(Level) == 1) {
    const PixelBox needed{down.begin, across.begin, down.end - down.begin, across.end - across.begin};
    filter(image.decode(needed, shrink), down, across, canvas);
  } else {
    filter(image.decode_deep(), down, across, canvas);
  }
}

template void resample(ImageFile&, Stretch, Stretch, int, uint8_t*);
template void resample(ImageFile&, Stretch, Stretch, int, uint16_t*);

}  // namespace lockstep
