#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace lockstep {

// How a file stores one number, or one text of a fixed size.
struct Encoding {
  enum class Kind { unsigned_integer, signed_integer, floating, bfloat16, utf8, utf32 };
  Kind kind = Kind::floating;
  int bytes = 4;
  bool big_endian = false;

  bool is_integer() const { return kind == Kind::unsigned_integer || kind == Kind::signed_integer; }
  bool is_byte() const { return kind == Kind::unsigned_integer && bytes == 1; }
  bool is_text() const { return kind == Kind::utf8 || kind == Kind::utf32; }

  // Reads out.size() numbers that lie `stride` bytes apart, at any alignment.
  void decode(const std::byte* first, size_t stride, std::span<float> out) const;
  void decode(const std::byte* first, size_t stride, std::span<double> out) const;
  // Exact, also for 64-bit integers.
  std::string text(const std::byte* value) const;
};

}  // namespace lockstep
