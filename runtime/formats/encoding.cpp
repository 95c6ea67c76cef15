#include "runtime/formats/encoding.hpp"

#include <boost/endian/conversion.hpp>

#include <bit>
#include <cmath>
#include <cstdint>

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

template <class Bits, class Convert>
void decode_with(const Encoding& encoding, const std::byte* first, size_t stride, std::span<float> out,
                 Convert convert) {
  for (size_t i = 0; i < out.size(); ++i) {
    const auto bits = read_as<Bits>(first + i * stride);
    out[i] = static_cast<float>(convert(encoding.big_endian ? boost::endian::endian_reverse(bits) : bits));
  }
}

template <class Bits>
void decode_integers(const Encoding& encoding, const std::byte* first, size_t stride, std::span<float> out) {
  if (encoding.kind == Encoding::Kind::unsigned_integer)
    return decode_with<Bits>(encoding, first, stride, out, [](Bits bits) { return bits; });
  decode_with<Bits>(encoding, first, stride, out,
                    [](Bits bits) { return static_cast<std::make_signed_t<Bits>>(bits); });
}

}  // namespace

void Encoding::decode(const std::byte* first, size_t stride, std::span<float> out) const {
  if (is_integer() && bytes == 1) return decode_integers<uint8_t>(*this, first, stride, out);
  if (is_integer() && bytes == 2) return decode_integers<uint16_t>(*this, first, stride, out);
  if (is_integer() && bytes == 4) return decode_integers<uint32_t>(*this, first, stride, out);
  if (is_integer() && bytes == 8) return decode_integers<uint64_t>(*this, first, stride, out);
  if (kind == Kind::bfloat16)
    return decode_with<uint16_t>(*this, first, stride, out, [](uint16_t bits) { return low_bf16(bits); });
  if (bytes == 2) return decode_with<uint16_t>(*this, first, stride, out, from_half);
  if (bytes == 8)
    return decode_with<uint64_t>(*this, first, stride, out, [](uint64_t bits) { return std::bit_cast<double>(bits); });
  if (bytes != 4) fail("no decoder for numbers of {} bytes", bytes);
  if (!big_endian && stride == sizeof(float)) {
    std::memcpy(out.data(), first, out.size_bytes());
  } else {
    decode_with<uint32_t>(*this, first, stride, out, [](uint32_t bits) { return std::bit_cast<float>(bits); });
  }
}

}  // namespace lockstep
