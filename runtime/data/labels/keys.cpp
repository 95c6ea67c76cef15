#include "runtime/data/labels/keys.hpp"

#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

constexpr double kLongestExact = 0x1p53;

// FNV-1a, and a last round that lets each letter reach each bit. Runs depend on it, so it must never change.
uint64_t hash_of(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char letter : text) hash = (hash ^ letter) * 0x100000001B3;
  return (hash ^ (hash >> 32U)) * 0x9E3779B97F4A7C15;
}

class KeyColumn : public ExactColumn {
 public:
  KeyColumn(Format format, std::shared_ptr<const double> values, size_t stride)
      : ExactColumn(std::move(format)), values_(std::move(values)), stride_(stride) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    for (int64_t i = 0; i < count; ++i) out[i] = values_.get()[(first + i) * stride_];
  }

 private:
  std::shared_ptr<const double> values_;
  size_t stride_;
};

}  // namespace

double key_of(std::string_view text, char decimal) {
  if (const double number = parse_number(text, decimal); std::abs(number) < kLongestExact) return number;
  if (const double seconds = parse_date(text); !std::isnan(seconds)) return seconds + 0.25;
  return is_gap(text) ? NAN : static_cast<double>(hash_of(text) >> 12U);
}

ColumnPtr column_of_keys(const std::string& name, int64_t rows, std::shared_ptr<const double> values, size_t stride) {
  return std::make_shared<KeyColumn>(Column::Format{name, {rows}}, std::move(values), stride);
}

ColumnPtr column_of_keys(const Array& array) {
  const Shape& shape = array.header.shape;
  if (shape.empty() || array.example_elements() != 1)
    refuse("{} has shape {}; name an array with one value for each example", array.name, to_text(shape));
  const auto keys = std::make_shared<std::vector<double>>(shape[0], kLongestExact);
  if (!array.header.encoding.is_text()) array.read(0, std::span(*keys));
  for (int64_t row = 0; row < shape[0]; ++row) {
    if (std::abs((*keys)[row]) >= kLongestExact) (*keys)[row] = key_of(array.text(row));
  }
  return column_of_keys(array.name, shape[0], {keys, keys->data()});
}

}  // namespace lockstep
