// Kernels that make targets and weights follow their augmented images.
#pragma once

#include "kernels/batch/images.cuh"

namespace lockstep {

// source [examples, C * H * W], source row [slots, 1], views -> batch [slots, H, W, C]
// Empty slots, and pixels outside the image, become 0.
struct GatherPixelTargets {
  static constexpr const char* kName = "GatherPixelTargets";
  static constexpr const char* kHeader = "kernels/batch/pixel_targets.cuh";
  Layout source, batch;
  Extent image;
  float scale;
  int stretches;  // a view may be smaller than the image
  int blends;     // then whether values are interpolated, or taken from the nearest pixel
  int has_ignored;
  float ignored;  // a value that is never blended with others

  constexpr int items() const { return batch.rows * batch.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(batch, item);
    const PixelPlace place(image, at.row);
    const int example = buffers.as<int>(1)[place.slot];
    Pack values = splat(0);
    if (example >= 0) {
      const View view = buffers.as<View>(2)[place.slot];
      values = make_pack(
          [&](int i) { return at.col + i < batch.cols ? value(buffers.at[0], example, at.col + i, view, place) : 0; });
    }
    batch.store_pack(buffers.at[3], at.row, at.col, values);
  }

 private:
  // The pixel of a view in which an output's centre lies.
  static constexpr int nearest(int output, int outputs, int size) {
    return static_cast<int>((2LL * output + 1) * size / (2LL * outputs));
  }

  LOCKSTEP_INLINE float value(void* values, int example, int channel, const View& view, const PixelPlace& place) const {
    const auto stored = [&](int row, int col) {
      return scale * source.load(values, example, (channel * image.height + row) * image.width + col);
    };
    const int y = place.y, x = view.unflipped(place.x, image);
    if (stretches == 0) return view.shows(y, place.x, image) ? stored(view.top + y, view.left + x) : 0;
    if (blends != 0) {
      const Between rows(y, image.height, view.top, view.height), cols(x, image.width, view.left, view.width);
      const float a = stored(rows.first, cols.first), b = stored(rows.first, cols.second);
      const float c = stored(rows.second, cols.first), d = stored(rows.second, cols.second);
      if (has_ignored == 0 || (a != ignored && b != ignored && c != ignored && d != ignored))
        return rows.mix(cols.mix(a, b), cols.mix(c, d));
    }
    return stored(view.top + nearest(y, image.height, view.height), view.left + nearest(x, image.width, view.width));
  }
};

// source row [slots, 1], views, a Mix -> how much each row's target counts, [slots * H * W, 1]
struct TargetShares {
  static constexpr const char* kName = "TargetShares";
  static constexpr const char* kHeader = "kernels/batch/pixel_targets.cuh";
  int slots;
  Extent image;  // rows that are no pixels count as one line of them
  int has_pixels;
  int is_padded, is_mixed, of_partners;

  constexpr int items() const { return slots * image.height * image.width; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int row, const Team& /*team*/, const Buffers& buffers) const {
    const PixelPlace place(image, row);
    float share = 1;
    if (is_mixed != 0) {
      const Mix mix = *buffers.as<Mix>(2);
      share = has_pixels != 0 ? mix.share_at(place.y, place.x) : mix.share;
    }
    const bool counts = buffers.as<int>(0)[place.slot] >= 0 &&
                        (is_padded == 0 || buffers.as<View>(1)[place.slot].shows(place.y, place.x, image));
    buffers.as<float>(3)[row] = !counts ? 0 : of_partners != 0 ? 1 - share : share;
  }
};

}  // namespace lockstep
