#include "runtime/formats/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "kernels/math/base.cuh"
#include "runtime/formats/names.hpp"

namespace lockstep {
namespace {

// Eight letters, the first in the lowest byte, each less '0'.
class Word {
 public:
  explicit Word(const char* letters) : bytes_(read_as<uint64_t>(letters) ^ 0x3030303030303030U) {}

  int leading_digits() const {
    return std::countr_zero(((bytes_ + 0x7676767676767676U) | bytes_) & 0x8080808080808080U) / 8;
  }

  // Neighbouring digits are joined into pairs, fours and eights.
  int64_t value_of_first(int digits) const {
    uint64_t sum = bytes_ << (32 - 4 * digits) << (32 - 4 * digits);
    sum = (sum * 10 + (sum >> 8U)) & 0x00FF00FF00FF00FFU;
    sum = (sum * 100 + (sum >> 16U)) & 0x0000FFFF0000FFFFU;
    return static_cast<uint32_t>(sum * 10000 + (sum >> 32U));
  }

 private:
  uint64_t bytes_;
};

}  // namespace

double parse_number(std::string_view cell, char decimal) {
  const std::string_view digits = cell.substr(cell.starts_with('+') && !cell.starts_with("+-") ? 1 : 0);
  const fast_float::parse_options options(fast_float::chars_format::general, decimal);
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(digits.begin(), digits.end(), value, options);
  if (error == std::errc{} && end == digits.end() && std::abs(value) <= FLT_MAX) return value;
  return is_same_name(cell, "true") ? 1 : is_same_name(cell, "false") ? 0 : NAN;
}

// Most of a general parser's time goes to mispredicted branches on signs and lengths. So the usual cell, with up to
// seven digits before the mark and eight after it, takes none. Both sides of the division are exact, so it rounds
// alike.
double parse_padded_number(std::string_view cell, char decimal) {
  static constexpr std::array<int64_t, 9> kPowers{1,       10,        100,        1'000,      10'000,
                                                  100'000, 1'000'000, 10'000'000, 100'000'000};
  if (cell.empty()) return NAN;
  const auto minus = static_cast<int>(cell[0] == '-');
  const char* start = cell.begin() + minus;
  const auto size = static_cast<int>(cell.end() - start);
  const Word whole(start);
  const int before = std::min(whole.leading_digits(), size);
  const int after = std::max(size - before - 1, 0);
  if (before == 0 || before > 7 || after > 8) return parse_number(cell, decimal);
  const Word fraction(start + before + 1);
  if ((before < size && start[before] != decimal) || fraction.leading_digits() < after)
    return parse_number(cell, decimal);
  const int64_t digits = whole.value_of_first(before) * kPowers[after] + fraction.value_of_first(after);
  return static_cast<double>(digits) / static_cast<double>(kPowers[after] * (1 - 2 * minus));
}

}  // namespace lockstep
