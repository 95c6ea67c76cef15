// The headers of .npy and IDX files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/core/spec.hpp"
#include "runtime/formats/arrays/field.hpp"
#include "runtime/formats/bytes/byte_source.hpp"

namespace lockstep {

struct ArrayHeader {
  Encoding encoding;
  Shape shape;
  bool fortran_order = false;
  bool holds_pixels = false;    // bytes that stand for 0..1
  std::vector<Field> fields{};  // of records, for which `encoding` gives only the size

  size_t data_bytes() const { return element_count(Shape{element_count(shape), encoding.bytes}); }
};

// Tells the format by its first bytes, and leaves `source` at the data.
ArrayHeader read_array_header(ByteSource& source);

// From just after the first four bytes. `read` gives so many more.
ArrayHeader read_npy_header(const std::function<std::string(size_t)>& read, const std::string& file);

// For values in C order, of a type such as f4 or i4.
std::string npy_header(const Shape& shape, const char* type = "f4");

}  // namespace lockstep
