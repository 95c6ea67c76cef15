#include "runtime/formats/bytes/encoding.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/locale/encoding_utf.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/core/error.hpp"
#include "kernels/math/layout.cuh"

namespace lockstep {
namespace {

float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

template <class Bits, class Number, class Convert>
void decode_with(const Encoding& encoding, const std::byte* first, size_t stride, std::span<Number> out,
                 Convert convert) {
  for (size_t i = 0; i < out.size(); ++i) {
    const auto bits = read_as<Bits>(first + i * stride);
    out[i] = static_cast<Number>(convert(encoding.big_endian ? boost::endian::endian_reverse(bits) : bits));
  }
}

template <class Bits, class Number>
void decode_integers(const Encoding& encoding, const std::byte* first, size_t stride, std::span<Number> out) {
  if (encoding.kind != Encoding::Kind::signed_integer)
    return decode_with<Bits>(encoding, first, stride, out, [](Bits bits) { return bits; });
  decode_with<Bits>(encoding, first, stride, out,
                    [](Bits bits) { return int64_t{static_cast<std::make_signed_t<Bits>>(bits)}; });
}

template <class Number>
void decode_as(const Encoding& encoding, const std::byte* first, size_t stride, std::span<Number> out) {
  const int bytes = encoding.bytes;
  if (encoding.is_integer() && bytes == 1) return decode_integers<uint8_t>(encoding, first, stride, out);
  if (encoding.is_integer() && bytes == 2) return decode_integers<uint16_t>(encoding, first, stride, out);
  if (encoding.is_integer() && bytes == 4) return decode_integers<uint32_t>(encoding, first, stride, out);
  if (encoding.is_integer() && bytes == 8) return decode_integers<uint64_t>(encoding, first, stride, out);
  if (encoding.kind == Encoding::Kind::bfloat16)
    return decode_with<uint16_t>(encoding, first, stride, out, [](uint16_t bits) { return low_bf16(bits); });
  if (encoding.is_text()) fail("text cannot be read as numbers");
  if (bytes == 2) return decode_with<uint16_t>(encoding, first, stride, out, from_half);
  if (bytes == 8)
    return decode_with<uint64_t>(encoding, first, stride, out,
                                 [](uint64_t bits) { return std::bit_cast<double>(bits); });
  if (bytes != 4) fail("no decoder for numbers of {} bytes", bytes);
  decode_with<uint32_t>(encoding, first, stride, out, [](uint32_t bits) { return std::bit_cast<float>(bits); });
}

template <class Number>
std::string text_as(const Encoding& encoding, const std::byte* value) {
  Number number{};
  decode_as(encoding, value, 0, std::span(&number, 1));
  return fmt::format("{}", number);
}

}  // namespace

void Encoding::decode(const std::byte* first, size_t stride, std::span<float> out) const {
  if (kind == Kind::floating && bytes == sizeof(float) && stride == sizeof(float) && !big_endian) {
    std::memcpy(out.data(), first, out.size_bytes());
  } else {
    decode_as(*this, first, stride, out);
  }
}

void Encoding::decode(const std::byte* first, size_t stride, std::span<double> out) const {
  decode_as(*this, first, stride, out);
}

std::string Encoding::text(const std::byte* value) const {
  if (kind == Kind::unsigned_integer) return text_as<uint64_t>(*this, value);
  if (kind == Kind::signed_integer) return text_as<int64_t>(*this, value);
  if (!is_text()) return bytes == 8 ? text_as<double>(*this, value) : text_as<float>(*this, value);
  const auto* letters = reinterpret_cast<const char*>(value);
  if (kind == Kind::utf8) return {letters, strnlen(letters, bytes)};
  if (kind == Kind::distant_utf8) return letters + read_as<int64_t>(value);
  std::u32string wide(bytes / 4, 0);
  decode_integers<uint32_t>(*this, value, 4, std::span(wide));
  return boost::locale::conv::utf_to_utf<char>(wide.c_str());
}

}  // namespace lockstep
