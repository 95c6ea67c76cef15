#include "layers/ops/window.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/image.hpp"

namespace lockstep {

Window window_over(Value image, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation) {
  const Shape& shape = image.shape();
  if (shape.size() != 4) {
    refuse("it needs images [N, C, H, W], but each example has shape {}", to_text({shape.begin() + 1, shape.end()}));
  }
  const Window window{{static_cast<int>(shape[1]), kernel.height, stride.height, padding.height, dilation.height},
                      {static_cast<int>(shape[2]), kernel.width, stride.width, padding.width, dilation.width}};
  constexpr int kLargest = 1 << 14;
  for (const WindowAxis& axis : {window.height, window.width}) {
    const auto [least, most] = std::minmax({axis.kernel, axis.stride, axis.dilation, axis.padding + 1});
    if (least < 1 || most > kLargest)
      refuse("kernel, stride and dilation must be from 1 to {}, and padding from 0", kLargest);
    if (axis.extent() > axis.input + 2 * axis.padding) {
      refuse("a window of {} x {} does not fit an image of {} x {}; use a smaller kernel or add padding",
             window.height.extent(), window.width.extent(), shape[1], shape[2]);
    }
  }
  return window;
}

Spec output_of(Value image, const Window& window, int64_t channels) {
  return {image.type(), {image.shape()[0], window.height.output(), window.width.output(), channels}};
}

}  // namespace lockstep
