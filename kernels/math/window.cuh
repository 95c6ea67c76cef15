// The geometry of a window that slides over images stored as [batch, height, width, channels].
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

struct WindowAxis {
  int input, kernel, stride, padding, dilation;

  constexpr int extent() const { return dilation * (kernel - 1) + 1; }
  constexpr int output() const { return (input + 2 * padding - extent()) / stride + 1; }

  // The input position under `tap` of the window at `out`, or -1 in the padding.
  constexpr int source(int out, int tap) const {
    const int position = out * stride - padding + tap * dilation;
    return position >= 0 && position < input ? position : -1;
  }

  // The output position whose `tap` covers `in`, or -1 if there is none.
  constexpr int target(int in, int tap) const {
    const int shifted = in + padding - tap * dilation;
    return shifted >= 0 && shifted % stride == 0 && shifted / stride < output() ? shifted / stride : -1;
  }
};

// Rows count pixels through the whole batch; taps count through the window, row by row.
struct Window {
  WindowAxis height, width;

  constexpr int taps() const { return height.kernel * width.kernel; }

  constexpr int source_row(int output_row, int tap) const {
    const int line = output_row / width.output();
    const int y = height.source(line % height.output(), tap / width.kernel);
    const int x = width.source(output_row % width.output(), tap % width.kernel);
    return y < 0 || x < 0 ? -1 : (line / height.output() * height.input + y) * width.input + x;
  }

  // Calls visit(input row, tap) for the taps of one window that lie inside the image.
  template <class Visit>
  LOCKSTEP_INLINE void for_each_source(int output_row, Visit visit) const {
    const int line = output_row / width.output();
    const int image = line / height.output();
    for (int i = 0; i < height.kernel; ++i) {
      const int y = height.source(line - image * height.output(), i);
      for (int j = 0; j < width.kernel; ++j) {
        const int x = width.source(output_row - line * width.output(), j);
        if (y >= 0 && x >= 0) visit((image * height.input + y) * width.input + x, i * width.kernel + j);
      }
    }
  }

  // Calls visit(output row, first tap, input row, taps) for each line of each window: the taps that lie inside the
  // image, which are a dilation apart there.
  template <class Visit>
  LOCKSTEP_INLINE void for_each_line(int input_rows, Visit visit) const {
    const int lines = height.output();
    const int columns = width.output();
    for (int image = 0, out = 0; image < input_rows; image += height.input * width.input) {
      for (int y = 0; y < lines; ++y) {
        for (int x = 0; x < columns; ++x, ++out) {
          int first = 0;
          int end = width.kernel;
          while (first < end && width.source(x, first) < 0) ++first;
          while (first < end && width.source(x, end - 1) < 0) --end;
          for (int i = 0; i < height.kernel && first < end; ++i) {
            const int line = height.source(y, i);
            if (line >= 0)
              visit(out, i * width.kernel + first, image + line * width.input + width.source(x, first), end - first);
          }
        }
      }
    }
  }

  // Calls visit(output row, tap, input row) for each tap inside the image.
  template <class Visit>
  LOCKSTEP_INLINE void for_each_tap(int input_rows, Visit visit) const {
    for_each_line(input_rows, [&](int out, int tap, int in, int count) {
      for (int j = 0; j < count; ++j) visit(out, tap + j, in + j * width.dilation);
    });
  }

  // Calls visit(output row, tap) for each window that covers the input pixel.
  template <class Visit>
  LOCKSTEP_INLINE void for_each_cover(int input_row, Visit visit) const {
    const int line = input_row / width.input;
    const int in_y = line % height.input;
    const int in_x = input_row % width.input;
    // Without dilation only every stride-th tap can land on a given pixel.
    const int step_y = height.dilation == 1 ? height.stride : 1;
    const int step_x = width.dilation == 1 ? width.stride : 1;
    for (int i = (in_y + height.padding) % step_y; i < height.kernel; i += step_y) {
      const int y = height.target(in_y, i);
      if (y < 0) continue;
      for (int j = (in_x + width.padding) % step_x; j < width.kernel; j += step_x) {
        const int x = width.target(in_x, j);
        if (x >= 0) visit((line / height.input * height.output() + y) * width.output() + x, i * width.kernel + j);
      }
    }
  }
};

}  // namespace lockstep
