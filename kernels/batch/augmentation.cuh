// Which part of an image training sees. It follows the seed, the epoch and the example, on the host and the device.
#pragma once

#include "kernels/math/random.cuh"

namespace lockstep {

struct Extent {
  int height, width;

  constexpr bool operator==(const Extent&) const = default;
};

// Where it reaches past the image, it is black.
struct View {
  int top, left, height, width;
  int is_flipped;

  // The view's column for column `x` of an output of that size.
  constexpr int unflipped(int x, Extent output) const { return is_flipped != 0 ? output.width - 1 - x : x; }

  // Of a view that has the image's size: whether that pixel of the output is the image's, and no padding.
  constexpr bool shows(int y, int x, Extent image) const {
    const int row = top + y, col = left + unflipped(x, image);
    return row >= 0 && row < image.height && col >= 0 && col < image.width;
  }
};

// From 0 to `most`, evenly.
constexpr int up_to(unsigned bits, int most) { return static_cast<int>(bits * (most + 1ULL) >> 32U); }

// After torchvision: none, RandomCrop and RandomResizedCrop.
enum class Crop : int { none, padded, resized };

struct Augmentation {
  Crop crop = Crop::none;
  int padding = 0;
  float least_scale = 0.08F, most_scale = 1;         // of the image's area
  float least_ratio = 0.75F, most_ratio = 4.0F / 3;  // width to height
  float flip = 0;                                    // the chance that left and right swap
  float mixup = 0, cutmix = 0;                       // the alpha of each, or 0 without it

  constexpr bool moves() const { return crop != Crop::none || flip > 0; }
  constexpr bool mixes() const { return mixup > 0 || cutmix > 0; }

  // `output` is the size of a padded crop.
  LOCKSTEP_INLINE View choose(unsigned seed, int epoch, int example, Extent image, Extent output) const {
    const auto draw = [&](int turn) { return random_bits(seed, RandomUse::augmentation, example, epoch, turn); };
    const RandomBits bits = draw(0);
    View view{0, 0, image.height, image.width, unit_interval(bits.word[0]) < flip ? 1 : 0};
    if (crop == Crop::padded) {
      return {up_to(bits.word[1], image.height + 2 * padding - output.height) - padding,
              up_to(bits.word[2], image.width + 2 * padding - output.width) - padding, output.height, output.width,
              view.is_flipped};
    }
    if (crop == Crop::none) return view;

    const auto height = static_cast<float>(image.height);
    const auto width = static_cast<float>(image.width);
    for (int turn = 1; turn <= 10; ++turn) {
      const RandomBits trial = draw(turn);
      const float area = height * width * (least_scale + (most_scale - least_scale) * unit_interval(trial.word[0]));
      const float ratio = least_ratio * powf(most_ratio / least_ratio, unit_interval(trial.word[1]));
      const int rows = rounded(sqrtf(area / ratio));
      const int cols = rounded(sqrtf(area * ratio));
      if (rows < 1 || rows > image.height || cols < 1 || cols > image.width) continue;
      return {up_to(trial.word[2], image.height - rows), up_to(trial.word[3], image.width - cols), rows, cols,
              view.is_flipped};
    }
    // None fitted: the largest part of an allowed ratio, from the centre.
    view.height = smaller(image.height, larger(1, rounded(width / least_ratio)));
    view.width = smaller(image.width, larger(1, rounded(height * most_ratio)));
    view.top = (image.height - view.height) / 2;
    view.left = (image.width - view.width) / 2;
    return view;
  }

 private:
  LOCKSTEP_INLINE static int rounded(float value) { return static_cast<int>(rintf(value)); }
};

}  // namespace lockstep
