#include "runtime/data/column.hpp"
#include "runtime/formats/array_header.hpp"

namespace lockstep {
namespace {

// Bytes stay bytes, which keeps images small on the device. Everything else becomes float32 as it is read.
Column::Format format_of(const ArrayHeader& header, const std::string& name) {
  const bool is_byte = header.encoding.kind == Encoding::Kind::unsigned_integer && header.encoding.bytes == 1;
  return {name, header.shape, is_byte && !header.fortran_order ? DType::u8 : DType::f32,
          header.holds_pixels ? 1 / 255.0F : 1};
}

class ArrayFile : public Column {
 public:
  ArrayFile(ArrayHeader header, ByteSource& source)
      : Column(format_of(header, source.name())),
        header_(std::move(header)),
        data_(source.rest(element_count(Shape{examples(), example_elements(), header_.encoding.bytes}))) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const size_t width = header_.encoding.bytes;
    const std::span floats(static_cast<float*>(out), count * example_elements());
    const std::byte* start = data_.get() + first * example_elements() * width;
    if (format().type == DType::u8) {
      std::memcpy(out, start, floats.size());
    } else if (header_.fortran_order) {
      read_fortran_order(first, count, floats);
    } else {
      header_.encoding.decode(start, width, floats);
    }
  }

 private:
  // In such a file the examples' values for one element lie together.
  void read_fortran_order(int64_t first, int64_t count, std::span<float> out) const {
    const size_t width = header_.encoding.bytes;
    std::vector<float> run(count);
    for (int64_t element = 0; element < example_elements(); ++element) {
      int64_t reversed = 0;
      for (int64_t axis = std::ssize(header_.shape) - 1, rest = element; axis > 0; rest /= header_.shape[axis--]) {
        reversed = reversed * header_.shape[axis] + rest % header_.shape[axis];
      }
      header_.encoding.decode(data_.get() + (reversed * examples() + first) * width, width, run);
      for (int64_t i = 0; i < count; ++i) out[i * example_elements() + element] = run[i];
    }
  }

  ArrayHeader header_;
  std::shared_ptr<const std::byte> data_;
};

}  // namespace

ColumnPtr open_array(const std::filesystem::path& path) {
  ByteSource source(path);
  return std::make_shared<ArrayFile>(read_array_header(source), source);
}

}  // namespace lockstep
