// The headers of .npy and IDX files.
#pragma once

#include <string>

#include "kernels/core/spec.hpp"
#include "runtime/formats/byte_source.hpp"
#include "runtime/formats/encoding.hpp"

namespace lockstep {

struct ArrayHeader {
  Encoding encoding;
  Shape shape;
  bool fortran_order = false;
  bool holds_pixels = false;  // bytes that stand for 0..1
};

// Tells the format by its first bytes, and leaves `source` at the data.
ArrayHeader read_array_header(ByteSource& source);

// For float32 in C order.
std::string npy_header(const Shape& shape);

}  // namespace lockstep
