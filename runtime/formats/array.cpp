#include "runtime/formats/array.hpp"

#include <vector>

#include "kernels/core/error.hpp"

namespace lockstep {

Array Array::of_file(const std::filesystem::path& path) {
  ByteSource source(path);
  const ArrayHeader header = read_array_header(source);
  if (header.data_bytes() >= INT64_MAX)
    refuse("{} has shape {}, past the limit of any file", source.name(), to_text(header.shape));
  return {source.name(), header, source.rest(header.data_bytes()), static_cast<size_t>(header.encoding.bytes)};
}

template <class Number>
void Array::read(int64_t first, std::span<Number> out) const {
  const Shape& shape = header.shape;
  const int64_t elements = element_count(std::span(shape).subspan(1));
  if (!header.fortran_order) return header.encoding.decode(data.get() + first * elements * stride, stride, out);

  // In such a file the examples' values for one element lie together.
  std::vector<Number> run(out.size() / elements);
  for (int64_t element = 0; element < elements; ++element) {
    int64_t reversed = 0;
    for (int64_t axis = std::ssize(shape) - 1, rest = element; axis > 0; rest /= shape[axis--])
      reversed = reversed * shape[axis] + rest % shape[axis];
    header.encoding.decode(data.get() + (reversed * shape[0] + first) * stride, stride, std::span(run));
    for (size_t i = 0; i < run.size(); ++i) out[i * elements + element] = run[i];
  }
}

template void Array::read(int64_t, std::span<float>) const;
template void Array::read(int64_t, std::span<double>) const;

}  // namespace lockstep
