// Resizing by Pillow's antialiased bilinear filter, in whole numbers, so that every processor gives the same bytes.
#pragma once

#include "runtime/formats/images/image_file.hpp"

namespace lockstep {

// Along one axis: `size` pixels from `first` on are stretched to `resized`, and `count` of those from `offset` on
// are kept. Any before or after the resized ones are black.
struct Stretch {
  int first, size, resized, offset, count;
};

// Decodes only as much of `image` as it needs, and writes [channels, rows.count, cols.count]: grey, or red, green and
// blue. Rows and columns are those of the image as it is shown. A `Level` is uint8_t, or for a deep image uint16_t.
template <class Level>
void resample(ImageFile& image, Stretch rows, Stretch cols, int channels, Level* out);

}  // namespace lockstep
