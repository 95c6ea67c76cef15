#include "runtime/formats/arrays/array.hpp"

#include <algorithm>
#include <vector>

#include "kernels/core/error.hpp"
#include "runtime/formats/bytes/file_rows.hpp"

namespace lockstep {
namespace {

// Calls visit(offset, part) for each part of `out` whose values are evenly spaced in the array.
template <class Value, class Visit>
void for_each_run(const Array& array, std::span<Value> out, Visit visit) {
  if (array.strides.empty()) return visit(0, out);
  const Shape& shape = array.header.shape;
  size_t outer = shape.size() - 1;
  size_t run = shape.back();
  while (outer > 1 && static_cast<size_t>(array.strides[outer - 1]) == run * array.stride) run *= shape[--outer];
  for (size_t index = 0; index * run < out.size(); ++index) {
    size_t offset = 0;
    size_t rest = index;
    for (size_t axis = outer - 1; axis > 0; rest /= shape[axis--]) offset += rest % shape[axis] * array.strides[axis];
    visit(offset + rest * array.strides[0], out.subspan(index * run, run));
  }
}

// Calls visit(start, part) for each part of `out`, with its examples in memory from `start` on.
template <class Value, class Visit>
void for_each_load(const Array& array, int64_t first, std::span<Value> out, Visit visit) {
  if (!array.rows) return visit(array.data.get() + first * array.example_stride(), out);
  constexpr size_t kLoadBytes = size_t{256} << 10U;
  const size_t elements = array.example_elements();
  const size_t count = out.size() / elements;
  const size_t most = std::min(count, ceil_div(kLoadBytes, array.rows->row_bytes()));
  const auto loaded = std::make_unique_for_overwrite<std::byte[]>(most * array.rows->row_bytes());
  for (size_t done = 0; done < count; done += most) {
    const size_t now = std::min(most, count - done);
    array.rows->read(first + done, now, loaded.get());
    visit(loaded.get() + array.offset, out.subspan(done * elements, now * elements));
  }
}

// The distance between neighbours along each axis.
Shape strides_of(const Array& array) {
  const Shape& shape = array.header.shape;
  Shape strides(shape.size());
  for (size_t i = 0, step = array.stride; i < shape.size(); ++i) {
    const size_t axis = array.header.fortran_order ? i : shape.size() - 1 - i;
    strides[axis] = static_cast<int64_t>(std::exchange(step, step * shape[axis]));
  }
  return strides;
}

}  // namespace

int64_t fortran_place(const Shape& shape, int64_t element) {
  int64_t place = 0;
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; element /= shape[axis--])
    place = place * shape[axis] + element % shape[axis];
  return place;
}

Array Array::of_file_or_records(const std::filesystem::path& path) {
  ByteSource source(path);
  const ArrayHeader header = read_array_header(source);
  if (header.data_bytes() >= INT64_MAX)
    refuse("{} has shape {}, past the limit of any file", source.name(), to_text(header.shape));
  return {source.name(), header, source.rest(header.data_bytes()), static_cast<size_t>(header.encoding.bytes)};
}

Array Array::of_file(const std::filesystem::path& path) {
  Array array = of_file_or_records(path);
  if (!array.header.fields.empty())
    refuse("{} holds records with named fields; save a plain numeric array", array.name);
  return array;
}

Array Array::field(const Field& field, std::string field_name) const {
  Array part{std::move(field_name), {field.encoding, header.shape, header.fortran_order}, {}, stride, {}, rows};
  part.offset = field.offset;
  if (data) part.data = {data, data.get() + field.offset};
  if (!field.shape.empty()) {
    part.header.shape.insert(part.header.shape.end(), field.shape.begin(), field.shape.end());
    part.header.fortran_order = false;
    part.stride = field.strides.back();
    Shape all = strides_of(*this);
    all.insert(all.end(), field.strides.begin(), field.strides.end());
    if (all != strides_of(part)) part.strides = all;
  }
  const bool fills_last_axes = field.name.empty() || field.shape.size() == 3;
  part.header.holds_pixels = field.may_be_pixels && part.header.shape.size() == 4 && fills_last_axes;
  return part;
}

template <class Number>
void Array::decode(const std::byte* start, std::span<Number> out) const {
  for_each_run(*this, out, [&](size_t at, std::span<Number> run) { header.encoding.decode(start + at, stride, run); });
}

template <class Number>
void Array::read(int64_t first, std::span<Number> out) const {
  if (!header.fortran_order)
    return for_each_load(*this, first, out,
                         [&](const std::byte* start, std::span<Number> part) { decode(start, part); });

  // In such a file the examples' values for one element lie together.
  const Shape& shape = header.shape;
  const int64_t elements = example_elements();
  std::vector<Number> run(out.size() / elements);
  for (int64_t element = 0; element < elements; ++element) {
    header.encoding.decode(data.get() + (fortran_place(shape, element) * shape[0] + first) * stride, stride,
                           std::span(run));
    for (size_t i = 0; i < run.size(); ++i) out[i * elements + element] = run[i];
  }
}

void Array::read_bytes(int64_t first, std::span<std::byte> out) const {
  for_each_load(*this, first, out, [&](const std::byte* start, std::span<std::byte> part) {
    for_each_run(*this, part,
                 [&](size_t at, std::span<std::byte> run) { std::copy_n(start + at, run.size(), run.data()); });
  });
}

std::string Array::text(int64_t example) const {
  std::string text;
  for_each_load(*this, example, std::span(&text, 1),
                [&](const std::byte* start, std::span<std::string> out) { out[0] = header.encoding.text(start); });
  return text;
}

template void Array::read(int64_t, std::span<float>) const;
template void Array::read(int64_t, std::span<double>) const;
template void Array::decode(const std::byte*, std::span<double>) const;

}  // namespace lockstep
