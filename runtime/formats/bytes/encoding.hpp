#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace lockstep {

// How a file stores one number, or one text.
struct Encoding {
  // `distant_utf8` is an int64: how many bytes from itself a text lies, which ends with a zero.
  enum class Kind { unsigned_integer, signed_integer, floating, bfloat16, utf8, utf32, distant_utf8 };
  Kind kind = Kind::floating;
  int bytes = 4;
  bool big_endian = false;

  bool is_integer() const { return kind == Kind::unsigned_integer || kind == Kind::signed_integer; }
  bool is_byte() const { return kind == Kind::unsigned_integer && bytes == 1; }
  bool is_text() const { return kind == Kind::utf8 || kind == Kind::utf32 || kind == Kind::distant_utf8; }

  // Reads out.size() numbers that lie `stride` bytes apart, at any alignment.
  void decode(const std::byte* first, size_t stride, std::span<float> out) const;
  void decode(const std::byte* first, size_t stride, std::span<double> out) const;
  // Exact, also for 64-bit integers.
  std::string text(const std::byte* value) const;
};

}  // namespace lockstep
