// Kernels that assemble a batch of images, and crop, flip and standardise them on the way.
#pragma once

#include "kernels/batch/augmentation.cuh"
#include "kernels/batch/cursor.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// cursor -> a View for each filled slot
struct ChooseViews {
  static constexpr const char* kName = "ChooseViews";
  static constexpr const char* kHeader = "kernels/batch/images.cuh";
  int slots;
  Augmentation augmentation;
  Extent image;

  constexpr int items() const { return slots; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int slot, const Team& /*team*/, const Buffers& buffers) const {
    const Cursor cursor = *buffers.as<Cursor>(0);
    if (!cursor.is_filled(slot)) return;
    buffers.as<View>(1)[slot] =
        augmentation.choose(cursor.sharding.seed, cursor.epoch(), cursor.example(slot), image, image);
  }
};

// What the model sees of a channel: gain * stored + bias, and `black` outside the image.
struct ChannelScale {
  float gain, bias, black;
};

// source [examples, C * H * W], source row [slots, 1], a ChannelScale for each channel, views -> batch [slots, H, W, C]
// Empty slots become 0.
struct GatherImages {
  static constexpr const char* kName = "GatherImages";
  static constexpr const char* kHeader = "kernels/batch/images.cuh";
  Layout source, batch;
  Extent image;
  int has_views;
  int stretches;  // a view may be smaller than the image

  constexpr int items() const { return batch.rows * batch.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(batch, item);
    const int slot = at.row / pixels();
    const int pixel = at.row % pixels();
    const int example = buffers.as<int>(1)[slot];
    Pack values = splat(0);
    if (example >= 0) {
      const View view = view_of(slot, buffers);
      values = make_pack([&](int i) {
        if (at.col + i >= batch.cols) return 0.0F;
        return value(buffers, example, at.col + i, view, pixel / image.width, pixel % image.width);
      });
    }
    batch.store_pack(buffers.at[4], at.row, at.col, values);
  }

  LOCKSTEP_INLINE void on_host(const Buffers& buffers) const {
    for (int slot = 0; slot < batch.rows / pixels(); ++slot) {
      const int example = buffers.as<int>(1)[slot];
      const View view = example >= 0 ? view_of(slot, buffers) : View{};
      for (int y = 0; y < image.height; ++y) {
        char* line = batch.address(buffers.at[4], slot * pixels() + y * image.width, 0);
        Layout{batch.type, image.width, batch.cols, batch.pitch}.zero(line);
        for (int channel = 0; example >= 0 && channel < batch.cols; ++channel) {
          for (int x = 0; x < image.width; ++x)
            batch.store(line, x, channel, value(buffers, example, channel, view, y, x));
        }
      }
    }
  }

 private:
  // The two pixels of a view that an output lies between, and how near it is to the second.
  struct Between {
    int first, second;
    float share;

    LOCKSTEP_INLINE Between(int output, int outputs, int start, int size) {
      const float scale = static_cast<float>(size) / static_cast<float>(outputs);
      const float place = larger((static_cast<float>(output) + 0.5F) * scale - 0.5F, 0.0F);
      const int below = static_cast<int>(place);
      first = start + below;
      second = start + smaller(below + 1, size - 1);
      share = place - static_cast<float>(below);
    }
    LOCKSTEP_INLINE float mix(float a, float b) const { return a + share * (b - a); }
  };

  constexpr int pixels() const { return image.height * image.width; }

  LOCKSTEP_INLINE View view_of(int slot, const Buffers& buffers) const {
    return has_views != 0 ? buffers.as<View>(3)[slot] : View{0, 0, image.height, image.width, 0};
  }

  LOCKSTEP_INLINE float value(const Buffers& buffers, int example, int channel, const View& view, int y, int x) const {
    const ChannelScale scale = buffers.as<ChannelScale>(2)[channel];
    const auto stored = [&](int row, int col) {
      return source.load(buffers.at[0], example, channel * pixels() + row * image.width + col);
    };
    if (view.is_flipped != 0) x = image.width - 1 - x;
    if (stretches != 0) {
      const Between rows(y, image.height, view.top, view.height);
      const Between cols(x, image.width, view.left, view.width);
      const auto across = [&](int row) { return cols.mix(stored(row, cols.first), stored(row, cols.second)); };
      return scale.gain * rows.mix(across(rows.first), across(rows.second)) + scale.bias;
    }
    y += view.top;
    x += view.left;
    const bool is_inside = y >= 0 && y < image.height && x >= 0 && x < image.width;
    return is_inside ? scale.gain * stored(y, x) + scale.bias : scale.black;
  }
};

}  // namespace lockstep
