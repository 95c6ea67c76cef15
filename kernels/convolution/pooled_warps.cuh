// The GPU's code for pooled.cuh.
#pragma once

#include "kernels/convolution/pooled.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace lockstep {

// The same half of each.
__forceinline__ unsigned pair_of(unsigned low, unsigned high, int half = 0) {
  return __byte_perm(low, high, half == 0 ? 0x5410 : 0x7632);
}

// Reads the image straight into tensor-core operands. A tap and a window each have a bit per line and per column of
// the kernel; the tap lies in the padding if they share one.
template <class Fixed>
struct Patches {
  struct Spot {
    int offset;
    unsigned bits;
  };

  static constexpr PooledGeometry shape() { return Fixed::kBody.shape; }
  static constexpr bool kIsPadded = shape().convolution.height.padding + shape().convolution.width.padding > 0;

  static constexpr int kRun = shape().terms_per_load(), kSlots = power_of_two_for(kRun, 4);  // with a pixel's padding
  using Loaded = Vector<unsigned, 2>;

  // Loads past the last give some other load's values.
  __forceinline__ static Spot term(int load) {
    constexpr Window kWindow = shape().convolution;
    constexpr Layout kImage = shape().image;
    const unsigned own = smaller(load, shape().loads() - 1) * kRun;
    const unsigned line = own / kImage.cols / kWindow.width.kernel, column = own / kImage.cols % kWindow.width.kernel;
    const int pixel = line * kWindow.height.dilation * kWindow.width.input + column * kWindow.width.dilation;
    return {static_cast<int>(pixel * kImage.pitch + own % kImage.cols), 1U << line | 0x10000U << column};
  }

  // The window of the convolution at one place of a pooled pixel's window.
  __forceinline__ static Spot window(int pooled_row, int place) {
    constexpr Window kOwn = shape().convolution, kPool = shape().pooling;
    const unsigned row = smaller(pooled_row, shape().output.rows - 1), line = row / kPool.width.output();
    const int y = line % kPool.height.output() * kPool.height.stride + place / kPool.width.kernel;
    const int x = row % kPool.width.output() * kPool.width.stride + place % kPool.width.kernel;
    const int top = line / kPool.height.output() * kOwn.height.input + y * kOwn.height.stride - kOwn.height.padding;
    return {(top * kOwn.width.input + x * kOwn.width.stride - kOwn.width.padding) * shape().image.pitch,
            outside(kOwn.height, y) | outside(kOwn.width, x) << 16U};
  }

  __forceinline__ static Loaded at(const Buffers& buffers, Spot window, Spot term) {
    if (kIsPadded && (window.bits & term.bits) != 0) return {};
    const unsigned short* first = buffers.as<unsigned short>(0) + (window.offset + term.offset);
    if constexpr (kSlots == 4) return read_as<Loaded>(first);
    return {{kSlots == 2 ? read_as<unsigned>(first) : *first}};
  }

  // The weights that meet an even slot and the next; 0 for padding.
  __forceinline__ static unsigned weights(const Buffers& buffers, int filter, int slot) {
    constexpr Layout kWeight = shape().weight;
    const int term = slot / kSlots * kRun + slot % kSlots;
    if (filter >= kWeight.rows || term >= kWeight.cols) return 0;
    if constexpr (kRun == kSlots) return read_as<unsigned>(kWeight.address(buffers.at[1], filter, term));
    const unsigned high = slot % kSlots + 1 < kRun ? kWeight.load_bits(buffers.at[1], filter, term + 1) : 0;
    return pair_of(kWeight.load_bits(buffers.at[1], filter, term), high);
  }

 private:
  __forceinline__ static unsigned outside(const WindowAxis& axis, int out) {
    unsigned bits = 0;
#pragma unroll
    for (int tap = 0; tap < axis.kernel; ++tap) bits |= axis.source(out, tap) < 0 ? 1U << tap : 0;
    return bits;
  }
};

// Filters are dealt to the instruction's columns so that each thread ends with 8 neighbouring ones, and terms so that
// it brings 4 neighbouring slots to each step.
template <class Fixed>
class PooledWarp {
 public:
  __forceinline__ PooledWarp(const Buffers& buffers, int first_filter) : col_(first_filter + part() * kPack) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int slot = step * 16 + part() * 4;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int filter = first_filter + quad() / 2 * 8 + i / 2 * 2 + quad() % 2;
        weights_[step][i / 2][i % 2] = Read::weights(buffers, filter, slot + i % 2 * 2);
        if (i < kLoads) terms_[step][i] = Read::term(slot / Read::kSlots + i);
      }
    }
  }

  __forceinline__ void pool(const Buffers& buffers, int tile) const {
    constexpr PooledGeometry kShape = Read::shape();
    const int first_row = tile * kShape.kPixels + quad();
    Pack best[2], winners[2] = {};
#pragma unroll 4
    for (int place = 0; place < kShape.pooling.taps(); ++place) {
      const typename Read::Spot windows[] = {Read::window(first_row, place), Read::window(first_row + 8, place)};
      float sums[4][4] = {};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const auto upper = slots(buffers, windows[0], step), lower = slots(buffers, windows[1], step);
        const Quad patch{{upper.at[0], lower.at[0], upper.at[1], lower.at[1]}};
#pragma unroll
        for (int i = 0; i < 4; ++i) mma(sums[i], patch, weights_[step][i][0], weights_[step][i][1]);
      }
#pragma unroll
      for (int i = 0; i < 2 * kPack; ++i) {
        const float value = sums[i % kPack / 2][i / kPack * 2 + i % 2];
        const bool wins = place == 0 || value > best[i / kPack][i % kPack];
        best[i / kPack][i % kPack] = wins ? value : best[i / kPack][i % kPack];
        winners[i / kPack][i % kPack] = wins ? place : winners[i / kPack][i % kPack];
      }
    }

    if (col_ >= kShape.output.pitch) return;
    constexpr Layout kBias{DType::f32, 1, kShape.output.cols, kShape.output.pitch};
    const Pack bias = kShape.has_bias != 0 ? kBias.load_pack(buffers.at[2], 0, col_) : splat(0);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + 8 * half;
      if (row >= kShape.output.rows) return;
      const Pack y = make_pack([&](int i) { return activate(Read::shape().activation, best[half][i] + bias[i]); });
      kShape.output.store_pack(buffers.at[2 + kShape.has_bias], row, col_, y);
      kShape.winners.store_pack(buffers.at[3 + kShape.has_bias], row, col_, winners[half]);
    }
  }

 private:
  using Read = Patches<Fixed>;
  static constexpr int kSteps = ceil_div(Read::shape().loads() * Read::kSlots, 16), kLoads = 4 / Read::kSlots;

  __forceinline__ static int quad() { return threadIdx.x % 32 / 4; }
  __forceinline__ static int part() { return threadIdx.x % 4; }

  __forceinline__ typename Read::Loaded slots(const Buffers& buffers, typename Read::Spot window, int step) const {
    const auto load = [&](int i) { return Read::at(buffers, window, terms_[step][i]); };
    if constexpr (kLoads == 1) return load(0);
    if constexpr (kLoads == 2) return {{load(0).at[0], load(1).at[0]}};
    return {{pair_of(load(0).at[0], load(1).at[0]), pair_of(load(2).at[0], load(3).at[0])}};
  }

  int col_;
  unsigned weights_[kSteps][4][2];
  typename Read::Spot terms_[kSteps][kLoads];
};

template <class Fixed>
__forceinline__ void PooledConvolution::run(const Buffers& buffers) {
  constexpr int kSlabs = Fixed::kBody.shape.slabs(), kTiles = Fixed::kBody.shape.tiles();
  constexpr int kStride = Fixed::kBody.parts * kWarps;
  const PooledWarp<Fixed> warp(buffers, blockIdx.x % kSlabs * PooledGeometry::kFilters);
#pragma unroll 1
  for (int tile = blockIdx.x / kSlabs * kWarps + threadIdx.x / 32; tile < kTiles; tile += kStride)
    warp.pool(buffers, tile);
}

// The product of gradients [filters, pixels], each at its winning place, and patches [pixels, terms]. One more term
// that is always 1 gives the bias's gradient. A thread takes 4 neighbouring filters of 4 pixels. Each group of 8 loads
// feeds one tile of the product for each term of a load.
template <class Fixed>
__forceinline__ void PooledConvolutionGradient::run(const Buffers& buffers) {
  using Read = Patches<Fixed>;
  constexpr PooledGeometry kShape = Read::shape();
  constexpr int kTerms = kShape.weight.cols, kGroups = kShape.loads() / 8 + 1, kTiles = kGroups * Read::kRun;

  const int quad = threadIdx.x % 32 / 4, warp = threadIdx.x / 32;
  const int first_filter = blockIdx.x % kShape.slabs() * kShape.kFilters, own_part = blockIdx.x / kShape.slabs();
  const int col = first_filter + 4 * quad;

  typename Read::Spot terms[kGroups];
#pragma unroll
  for (int group = 0; group < kGroups; ++group) terms[group] = Read::term(group * 8 + quad);
  float sums[kTiles][2][4] = {};
#pragma unroll 1
  for (int turn = own_part * kWarps + warp; turn < kShape.tiles(); turn += Fixed::kBody.parts * kWarps) {
    const auto row_of = [&](int pixel) { return turn * PooledGeometry::kPixels + threadIdx.x % 4 * 4 + pixel; };
    float gradients[4][4] = {};
    unsigned winners[4] = {};
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      const int row = row_of(pixel);
      if (row >= kShape.output.rows || col >= kShape.output.pitch) continue;
      kShape.output.template load_run<4>(buffers.at[1], row, col, [&](int i, unsigned y) {
        gradients[pixel][i] = slope(Read::shape().activation, low_bf16(y));
      });
      kShape.output.template load_run<4>(buffers.at[2], row, col,
                                         [&](int i, unsigned dy) { gradients[pixel][i] *= low_bf16(dy); });
      winners[pixel] = read_as<unsigned>(kShape.winners.address(buffers.at[3], row, col));
    }
#pragma unroll 2
    for (int place = 0; place < kShape.pooling.taps(); ++place) {
      const auto won = [&](int pixel, int i) {
        return (winners[pixel] >> 8 * i & 255) == place ? gradients[pixel][i] : 0;
      };
      Quad factors[2];
      typename Read::Spot windows[4];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int pixel = i % 4 / 2 * 2, filter = i / 4 * 2 + i % 2;
        factors[i / 4].at[i % 4] = bf16_pair(won(pixel, filter), won(pixel + 1, filter));
        if (i < 4) windows[i] = Read::window(row_of(i), place);
      }
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        typename Read::Loaded pixels[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) pixels[i] = Read::at(buffers, windows[i], terms[group]);
        const bool is_bias = group == kGroups - 1 && group * 8 + quad >= kShape.loads();
#pragma unroll
        for (int term = 0; term < Read::kRun; ++term) {
          const auto patch = [&](int i) {
            return is_bias ? kTwoOnes : pair_of(pixels[i].at[term / 2], pixels[i + 1].at[term / 2], term % 2);
          };
          mma(sums[group * Read::kRun + term][0], factors[0], patch(0), patch(2));
          mma(sums[group * Read::kRun + term][1], factors[1], patch(0), patch(2));
        }
      }
    }
  }

  __shared__ float by_warp[2][kWarps][kShape.kFilters * 8];
  const int filter = first_filter + threadIdx.x / 8;
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      by_warp[tile % 2][warp][(4 * quad + i / 2) * 8 + threadIdx.x % 4 * 2 + i % 2] = sums[tile][i / 4][i % 4];
    __syncthreads();
    float total = 0;
#pragma unroll
    for (int other = 0; other < kWarps; ++other) total += by_warp[tile % 2][other][threadIdx.x];
    const int term = (tile / Read::kRun * 8 + threadIdx.x % 8) * Read::kRun + tile % Read::kRun;
    if (filter < kShape.weight.rows && term < kShape.weight.pitch)
      buffers.as<float>(4)[(own_part * kShape.weight.rows + filter) * kShape.weight.pitch + term] =
          term < kTerms ? total : 0;
    if (filter < kShape.output.pitch && term == kTerms)
      buffers.as<float>(5)[own_part * kShape.output.pitch + filter] = total;
  }
}

}  // namespace lockstep
