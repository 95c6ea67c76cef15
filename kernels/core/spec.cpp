#include "kernels/core/spec.hpp"

#include <fmt/format.h>

#include <limits>

#include "kernels/core/error.hpp"

namespace lockstep {

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) count = std::numeric_limits<int64_t>::max();
  }
  return count;
}

std::string to_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string bytes_to_text(size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

Spec Spec::with_cols(int64_t count) const {
  Spec changed = *this;
  changed.shape.back() = count;
  return changed;
}

void Spec::check_size() const {
  if (shape.empty() || element_count(shape) <= 0) refuse("a tensor of shape {} is empty", to_text(shape));
  const auto refuse_past = [&](int64_t limit, const char* what) {
    refuse("a tensor of shape {} is past the limit of {} {}; make the layer smaller or set train.micro_batch",
           to_text(shape), limit, what);
  };
  if (element_count(shape) > kMostTensorElements) refuse_past(kMostTensorElements, "elements");
  if (shape.back() > kLargestCount) refuse_past(kLargestCount, "elements along the last axis");
  if (element_count(shape) / shape.back() > kLargestCount) refuse_past(kLargestCount, "rows");
  if (int64_t{rows()} * layout().packs() > kLargestCount)
    refuse_past(kMostTensorElements, "elements, with each row padded to a multiple of 8");
}

}  // namespace lockstep
