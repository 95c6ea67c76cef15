#pragma once

#include <cstddef>
#include <span>

namespace lockstep {

// How a file stores one number.
struct Encoding {
  enum class Kind { unsigned_integer, signed_integer, floating, bfloat16 };
  Kind kind = Kind::floating;
  int bytes = 4;
  bool big_endian = false;

  bool is_integer() const { return kind == Kind::unsigned_integer || kind == Kind::signed_integer; }

  // Reads out.size() numbers that lie `stride` bytes apart, at any alignment.
  void decode(const std::byte* first, size_t stride, std::span<float> out) const;
};

}  // namespace lockstep
