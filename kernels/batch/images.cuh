// Kernels that assemble a batch of images, and crop, flip, mix and standardise them on the way.
#pragma once

#include "kernels/batch/mixing.cuh"

namespace lockstep {

// cursor -> a View for each filled slot
struct ChooseViews {
  static constexpr const char* kName = "ChooseViews";
  static constexpr const char* kHeader = "kernels/batch/images.cuh";
  int slots;
  Augmentation augmentation;
  Extent image;
  int of_partners;

  constexpr int items() const { return slots; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int slot, const Team& /*team*/, const Buffers& buffers) const {
    const Cursor cursor = *buffers.as<Cursor>(0);
    if (!cursor.is_filled(slot)) return;
    const int example = of_partners != 0 ? partner_of(cursor, slot) : cursor.example(slot);
    buffers.as<View>(1)[slot] = augmentation.choose(cursor.sharding.seed, cursor.epoch(), example, image, image);
  }
};

// Where a row of [slots, H, W, C] lies.
struct PixelPlace {
  int slot, y, x;

  LOCKSTEP_INLINE PixelPlace(Extent image, int row)
      : slot(row / (image.height * image.width)),
        y(row % (image.height * image.width) / image.width),
        x(row % image.width) {}
};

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
    const PixelPlace place(image, at.row);
    const int example = buffers.as<int>(1)[place.slot];
    Pack values = splat(0);
    if (example >= 0) values = read(buffers, example, view_of(place.slot, buffers.as<View>(3)), place, at.col);
    batch.store_pack(buffers.at[4], at.row, at.col, values);
  }

  LOCKSTEP_INLINE void on_host(const Buffers& buffers) const {
    for (int slot = 0; slot < batch.rows / pixels(); ++slot) {
      const int example = buffers.as<int>(1)[slot];
      const View view = example >= 0 ? view_of(slot, buffers.as<View>(3)) : View{};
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

  LOCKSTEP_INLINE Pack read(const Buffers& buffers, int example, const View& view, const PixelPlace& place,
                            int first_channel) const {
    return make_pack([&](int i) {
      return first_channel + i < batch.cols ? value(buffers, example, first_channel + i, view, place.y, place.x) : 0;
    });
  }

  LOCKSTEP_INLINE View view_of(int slot, const View* views) const {
    return has_views != 0 ? views[slot] : View{0, 0, image.height, image.width, 0};
  }

 private:
  constexpr int pixels() const { return image.height * image.width; }

  LOCKSTEP_INLINE float value(const Buffers& buffers, int example, int channel, const View& view, int y, int x) const {
    const ChannelScale scale = buffers.as<ChannelScale>(2)[channel];
    const auto stored = [&](int row, int column) {
      return source.load(buffers.at[0], example, channel * pixels() + row * image.width + column);
    };
    const int col = view.unflipped(x, image);
    if (stretches != 0) {
      const Between rows(y, image.height, view.top, view.height);
      const Between cols(col, image.width, view.left, view.width);
      const auto across = [&](int row) { return cols.mix(stored(row, cols.first), stored(row, cols.second)); };
      return scale.gain * rows.mix(across(rows.first), across(rows.second)) + scale.bias;
    }
    return view.shows(y, x, image) ? scale.gain * stored(view.top + y, view.left + col) + scale.bias : scale.black;
  }
};

// The inputs of GatherImages, the partner's source row [slots, 1], the partners' views, a Mix -> batch
struct GatherMixedImages {
  static constexpr const char* kName = "GatherMixedImages";
  static constexpr const char* kHeader = "kernels/batch/images.cuh";
  GatherImages each;

  constexpr int items() const { return each.items(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(each.batch, item);
    const PixelPlace place(each.image, at.row);
    const auto read = [&](bool is_partner) {
      const View view = each.view_of(place.slot, buffers.as<View>(is_partner ? 5 : 3));
      return each.read(buffers, buffers.as<int>(is_partner ? 4 : 1)[place.slot], view, place, at.col);
    };
    Pack values = splat(0);
    if (buffers.as<int>(1)[place.slot] >= 0) values = mixed(buffers.as<Mix>(6)->share_at(place.y, place.x), read);
    each.batch.store_pack(buffers.at[7], at.row, at.col, values);
  }
};

}  // namespace lockstep
