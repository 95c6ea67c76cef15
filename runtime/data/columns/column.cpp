#include "runtime/data/columns/column.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/math/random.cuh"

namespace lockstep {
namespace {

class MemoryColumn : public Column {
 public:
  MemoryColumn(Format format, std::vector<float> values) : Column(std::move(format)), values_(std::move(values)) {
    if (std::ssize(values_) != element_count(this->format().shape)) {
      refuse("{} has {} values, which do not fill shape {}", name(), values_.size(), to_text(this->format().shape));
    }
  }

  void read(int64_t first, int64_t count, void* out) const override {
    std::memcpy(out, &values_[first * example_elements()], count * example_bytes());
  }

  void prefetch(int64_t example) const override {
    prefetch_bytes(&values_[example * example_elements()], example_bytes());
  }

 private:
  std::vector<float> values_;
};

// Calls read(index, example) for each, once the memory has had time to answer.
template <class Read>
void with_prefetch(const Column& column, std::span<const int> examples, Read read) {
  constexpr size_t kAhead = 32;
  for (size_t i = 0; i < examples.size() + kAhead; ++i) {
    if (i < examples.size()) column.prefetch(examples[i]);
    if (i >= kAhead) read(i - kAhead, examples[i - kAhead]);
  }
}

}  // namespace

Column::Column(Format format) : format_(std::move(format)) {
  const Shape& shape = format_.shape;
  if (shape.empty() || std::ranges::min(shape) < 1)
    refuse("{} has shape {}, which holds no examples", name(), to_text(shape));
  const int64_t elements = element_count(example_shape());
  if (shape[0] > kMostExamples || elements > kLargestCount) {
    refuse("{} has shape {}, past the limit of {} examples or {} values per example", name(), to_text(shape),
           kMostExamples, kLargestCount);
  }
  if (format_.type != DType::f32 && format_.type != DType::u8) refuse("{} must give float32 or uint8 values", name());
  example_elements_ = static_cast<int>(elements);
}

std::vector<float> Column::values(int64_t first, int64_t count) const {
  std::vector<float> result(count * example_elements_);
  if (format_.type == DType::u8) {
    std::vector<unsigned char> bytes(result.size());
    read(first, count, bytes.data());
    std::ranges::copy(bytes, result.begin());
  } else {
    read(first, count, result.data());
  }
  for (float& value : result) value *= format_.scale;
  return result;
}

void Column::read_exact(int64_t first, int64_t count, double* out) const {
  std::ranges::copy(values(first, count), out);
}

void Column::pick(std::span<const int> examples, void* out) const {
  const size_t bytes = example_bytes();
  with_prefetch(*this, examples, [&](size_t i, int example) { read(example, 1, static_cast<char*>(out) + i * bytes); });
}

void Column::pick_exact(std::span<const int> examples, double* out) const {
  with_prefetch(*this, examples, [&](size_t i, int example) { read_exact(example, 1, out + i * example_elements_); });
}

std::vector<float> values_or(const ColumnPtr& column, int64_t first, int64_t count, float fallback) {
  return column ? column->values(first, count) : std::vector<float>(count, fallback);
}

ColumnPtr array_in_memory(const Shape& shape, std::vector<float> values, std::string name) {
  return std::make_shared<MemoryColumn>(Column::Format{std::move(name), shape}, std::move(values));
}

ColumnPtr random_array(const Shape& shape, Distribution distribution, int bound, unsigned seed) {
  Spec{DType::f32, shape}.check_size();
  std::vector<float> values(element_count(shape));
  RandomBits bits{};
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % 2 == 0) bits = random_bits(seed, RandomUse::data, i / 2);
    const unsigned* words = &bits.word[i % 2 * 2];
    values[i] = distribution == Distribution::normal    ? standard_normal(words[0], words[1])
                : distribution == Distribution::uniform ? unit_interval(words[0])
                                                        : static_cast<float>(words[0] % bound);
  }
  return array_in_memory(shape, std::move(values), "random data");
}

}  // namespace lockstep
