#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/math/layout.cuh"

namespace lockstep {

using Shape = std::vector<int64_t>;

// Kernels count rows, columns and packs with 32 bits. The margin keeps rounded-up counts in range.
constexpr int64_t kLargestCount = 2'000'000'000;
// Addresses have 64 bits, so a tensor may have as many elements as that many packs hold.
constexpr int64_t kMostTensorElements = kLargestCount * kPack;

// The product of the sizes. It saturates instead of overflowing.
int64_t element_count(std::span<const int64_t> shape);
std::string to_text(const Shape& shape);
std::string bytes_to_text(size_t bytes);

// A tensor's type and shape, without its memory.
struct Spec {
  DType type = DType::f32;
  Shape shape;

  int cols() const { return static_cast<int>(shape.back()); }
  int rows() const { return static_cast<int>(element_count(shape) / shape.back()); }
  int pitch() const { return pitch_for(cols()); }
  Layout layout() const { return {type, rows(), cols(), pitch()}; }
  size_t stored_elements() const { return static_cast<size_t>(rows()) * pitch(); }
  // A weight matrix is followed by rows of zeros, to match the padded columns of the activations that it meets.
  size_t elements_as_weight() const { return static_cast<size_t>(pitch_for(rows())) * pitch(); }
  size_t bytes() const { return stored_elements() * size_of(type); }

  Spec with_type(DType other) const { return {other, shape}; }
  Spec with_cols(int64_t count) const;

  // Whether an int can number its elements, as some of the faster kernels need.
  bool has_32_bit_offsets() const { return stored_elements() <= kLargestCount; }
  // Refuses an empty tensor, and one with more than kLargestCount rows, columns or packs.
  void check_size() const;

  bool operator==(const Spec&) const = default;
};

}  // namespace lockstep
