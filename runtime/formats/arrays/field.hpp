#pragma once

#include <string>

#include "kernels/core/spec.hpp"
#include "runtime/formats/bytes/encoding.hpp"

namespace lockstep {

// The values of one type within a record. A value that is no record is a single field without a name.
struct Field {
  std::string name{};  // such as p4/pt, in nested records
  Encoding encoding{};
  size_t offset = 0;
  Shape shape{}, strides{};    // of a field that is an array; strides are in bytes
  std::string obstacle{};      // what it holds, if that is neither numbers nor text
  bool may_be_pixels = false;  // unsigned bytes, but no booleans

  // From its first byte to its last.
  size_t span() const {
    size_t bytes = encoding.bytes;
    for (size_t axis = 0; axis < shape.size(); ++axis) bytes += (shape[axis] - 1) * strides[axis];
    return bytes;
  }

  // For a field of the items of an array, which are `item_bytes` long.
  void repeat(const Shape& sizes, int64_t item_bytes) {
    for (size_t axis = sizes.size(); axis-- > 0; item_bytes *= sizes[axis]) {
      shape.insert(shape.begin(), sizes[axis]);
      strides.insert(strides.begin(), item_bytes);
    }
  }

  // For a field of a member of an outer record.
  void nest(const std::string& member, size_t member_offset) {
    name = name.empty() ? member : member + "/" + name;
    offset += member_offset;
  }
};

}  // namespace lockstep
