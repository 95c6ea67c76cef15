#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/math/layout.cuh"

namespace lockstep {

using Shape = std::vector<int64_t>;

// Kernels index with 32 bits. The margin keeps rounded-up counts in range.
constexpr int64_t kMostElements = 2'000'000'000;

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

  // Refuses an empty tensor and one past kMostElements.
  void check_size() const;

  bool operator==(const Spec&) const = default;
};

}  // namespace lockstep
