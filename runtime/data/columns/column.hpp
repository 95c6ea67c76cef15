#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/spec.hpp"

namespace lockstep {

// Floats hold whole numbers exactly up to here, which bounds classes, tokens and lengths.
constexpr int kLargestWholeNumber = 1 << 24;
constexpr int64_t kMostExamples = kLargestCount;
constexpr float kPixelScale = 1 / 255.0F, kDeepPixelScale = 1 / 65'535.0F;

// One role's values for all examples of a set. Derive from it to train on a source of your own.
class Column {
 public:
  struct Format {
    std::string name;         // for messages
    Shape shape;              // the number of examples first; images are [N, C, H, W]
    DType type = DType::f32;  // what read() writes: f32 or u8
    float scale = 1;          // applied to what read() writes
    bool is_standardized = false;
    int index_bound = 0;  // if not 0, read() itself refuses all but whole numbers from 0 to below this
  };
  struct Origin {
    const Column* column;
    int64_t example;
  };

  explicit Column(Format format);
  virtual ~Column() = default;

  // Writes `count` examples without gaps. Any thread may call it, several at once. It must always give the same values.
  virtual void read(int64_t first, int64_t count, void* out) const = 0;
  // The same, scaled, for standardisation. A source that has more digits than float32 should give them here.
  virtual void read_exact(int64_t first, int64_t count, double* out) const;
  // As those two, for examples from anywhere in the column. By default they are read one by one.
  virtual void pick(std::span<const int> examples, void* out) const;
  virtual void pick_exact(std::span<const int> examples, double* out) const;
  // A hint that `example` will be read in a moment.
  virtual void prefetch(int64_t /*example*/) const {}
  // Where an example was before sets were joined and split, for messages.
  virtual Origin origin(int64_t example) const { return {this, example}; }

  const Format& format() const { return format_; }
  const std::string& name() const { return format_.name; }
  int examples() const { return static_cast<int>(format_.shape[0]); }
  Shape example_shape() const { return {format_.shape.begin() + 1, format_.shape.end()}; }
  int example_elements() const { return example_elements_; }
  size_t example_bytes() const { return static_cast<size_t>(example_elements_) * size_of(format_.type); }
  // Such a column checks itself and is too large to pass over at the start: it is sampled, and always streamed.
  bool is_vast() const { return format_.index_bound > 0 && element_count(format_.shape) > int64_t{1} << 26U; }

  // The same as floats, scaled.
  std::vector<float> values(int64_t first, int64_t count) const;

 private:
  Format format_;
  int example_elements_ = 0;
};
using ColumnPtr = std::shared_ptr<const Column>;

// Asks for the start of those bytes to be brought into the cache.
inline void prefetch_bytes(const void* first, size_t count) {
  const auto* bytes = static_cast<const char*>(first);
  const size_t last = smaller<size_t>(count, 256) - 1;
  for (size_t at = 0; at < last; at += 64) __builtin_prefetch(bytes + at);
  __builtin_prefetch(bytes + last);
}

// The values of an optional role, or `fallback` for each example.
std::vector<float> values_or(const ColumnPtr& column, int64_t first, int64_t count, float fallback);

// A .npy or IDX file, plain or gzipped. Images of bytes are scaled to 0 to 1.
ColumnPtr open_array(const std::filesystem::path& path);
// The same with nothing scaled, as masks and counts need it.
ColumnPtr open_targets(const std::filesystem::path& path);

ColumnPtr array_in_memory(const Shape& shape, std::vector<float> values, std::string name = "an array in memory");

// Seeded random numbers, for benchmarks. Integers are below `bound`.
enum class Distribution { normal, uniform, integers };
ColumnPtr random_array(const Shape& shape, Distribution distribution, int bound, unsigned seed);

}  // namespace lockstep
