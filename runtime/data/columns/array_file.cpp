#include "runtime/data/columns/array_file.hpp"

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// Bytes stay bytes, which keeps images small on the device. Everything else becomes float32 as it is read.
Column::Format format_of(const Array& array) {
  const ArrayHeader& header = array.header;
  const bool is_bytes = header.encoding.is_byte() && !header.fortran_order && array.stride == 1;
  return {array.name, header.shape, is_bytes ? DType::u8 : DType::f32, header.holds_pixels ? kPixelScale : 1};
}

class ArrayColumn : public Column {
 public:
  explicit ArrayColumn(Array array) : Column(format_of(array)), array_(std::move(array)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    if (format().type == DType::u8) {
      array_.read_bytes(first, {static_cast<std::byte*>(out), count * example_bytes()});
    } else {
      array_.read(first, std::span(static_cast<float*>(out), count * example_elements()));
    }
  }

  void read_exact(int64_t first, int64_t count, double* out) const override {
    const std::span values(out, count * example_elements());
    array_.read(first, values);
    for (double& value : values) value *= format().scale;
  }

  void prefetch(int64_t example) const override {
    const size_t bytes = array_.strides.empty() ? example_elements() * array_.stride : array_.strides[0];
    if (array_.data && !array_.header.fortran_order) prefetch_bytes(array_.data.get() + example * bytes, bytes);
  }

 private:
  Array array_;
};

}  // namespace

ColumnPtr column_of(Array array) {
  if (array.header.encoding.is_text())
    refuse("{} holds text, not plain numbers; convert it with astype('float32'), or leave it out", array.name);
  return std::make_shared<ArrayColumn>(std::move(array));
}

ColumnPtr open_array(const std::filesystem::path& path) { return column_of(Array::of_file(path)); }

ColumnPtr open_targets(const std::filesystem::path& path) {
  Array array = Array::of_file(path);
  array.header.holds_pixels = false;
  return column_of(std::move(array));
}

}  // namespace lockstep
