#include "runtime/formats/words/numbers.hpp"

#include <fast_float/fast_float.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <ctime>
#include <string>

#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

#ifdef __SSE2__

constexpr size_t kMostLetters = 15;

// By sign and by the number of digits before the mark.
constexpr auto kDivisors = [] {
  std::array<std::array<double, kMostLetters + 1>, 2> divisors{};
  double power = 1;
  for (size_t before = kMostLetters + 1; before-- > 0; power *= 10)
    divisors[1][before] = -(divisors[0][before] = power);
  return divisors;
}();

__m128i load(const void* bytes) { return _mm_loadu_si128(static_cast<const __m128i*>(bytes)); }

__m128i first_bytes(__m128i bytes, size_t count) {
  static constexpr std::array<int64_t, 4> kWindow{-1, -1, 0, 0};
  return _mm_and_si128(bytes, load(reinterpret_cast<const char*>(&kWindow[2]) - count));
}

// Neighbouring digits are joined into pairs, fours and eights.
int64_t value_of(__m128i digits) {
  const __m128i pairs = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
  const __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
  const __m128i eights = _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10'000));
  const int64_t both = _mm_cvtsi128_si64(eights);
  return (both & 0xFFFFFFFF) * 100'000'000 + (both >> 32);
}

// Most of a general parser's time goes to mispredicted branches on signs and lengths. So the usual cell, with up to
// 15 digits and marks, takes none. Both sides of the division are exact, so it rounds alike.
bool parse_plain(std::string_view cell, char decimal, double& value) {
  const size_t minus = *cell.begin() == '-' ? 1 : 0;
  const size_t size = cell.size() - minus;
  if (size - 1 >= kMostLetters) return false;
  const __m128i letters = load(cell.begin() + minus);
  const __m128i values = _mm_xor_si128(letters, _mm_set1_epi8('0'));
  const __m128i is_digit =
      first_bytes(_mm_cmpeq_epi8(_mm_subs_epu8(values, _mm_set1_epi8(9)), _mm_setzero_si128()), size);
  const auto digit_bits = static_cast<unsigned>(_mm_movemask_epi8(is_digit));
  const auto before = static_cast<size_t>(std::countr_one(digit_bits));
  const auto mark_bits = static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(letters, _mm_set1_epi8(decimal))));
  const unsigned cell_bits = (1U << size) - 1;
  if (digit_bits == 0 || (digit_bits | (mark_bits & cell_bits & (1U << before))) != cell_bits) return false;
  // The digits before the mark move up into its place, which leaves 15 digits after a 0.
  const __m128i digits = _mm_and_si128(values, is_digit);
  const __m128i whole = first_bytes(digits, before);
  const __m128i joined = _mm_or_si128(_mm_xor_si128(digits, whole), _mm_slli_si128(whole, 1));
  value = static_cast<double>(value_of(joined)) / kDivisors[minus][before];
  return true;
}

#else

bool parse_plain(std::string_view /*cell*/, char /*decimal*/, double& /*value*/) { return false; }

#endif

// What follows the day that `text` starts with, or null. 01/02/2024 and 01.02.24 could each be two days.
const char* after_day(const char* text, std::tm& time) {
  constexpr int kYear1000 = 1000 - 1900;
  for (const char* form :
       {"%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y", "%b-%d-%Y"}) {
    const char* rest = strptime(text, form, &time);
    if (rest != nullptr && time.tm_year >= kYear1000) return rest;
  }
  return nullptr;
}

}  // namespace

double parse_number(std::string_view cell, char decimal) {
  const std::string_view digits = cell.substr(cell.starts_with('+') && !cell.starts_with("+-") ? 1 : 0);
  const fast_float::parse_options options(fast_float::chars_format::general, decimal);
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(digits.begin(), digits.end(), value, options);
  if (error == std::errc{} && end == digits.end() && std::abs(value) <= FLT_MAX) return value;
  return is_same_name(cell, "true") ? 1 : is_same_name(cell, "false") ? 0 : NAN;
}

bool is_number(std::string_view cell) {
  return !std::isnan(parse_number(cell, '.')) || !std::isnan(parse_number(cell, ','));
}

bool is_gap(std::string_view cell) {
  // Letter case counts: Na is sodium. `None` is too often a real class.
  static constexpr std::string_view kSpellings[] = {"NA",   "na",   "N/A", "n/a",  "N/a", "N.A.", "n.a.",
                                                    "NaN",  "nan",  "NAN", "-nan", "NaT", "NULL", "null",
                                                    "Null", "#N/A", "#NA", "<NA>", "\\N", "?"};
  if (cell.empty()) return true;
  const char first = cell[0];
  if (first != 'N' && first != 'n' && std::isalnum(static_cast<unsigned char>(first)) != 0) return false;
  return std::ranges::find(kSpellings, cell) != std::end(kSpellings);
}

bool is_gap_among_numbers(std::string_view cell) {
  const std::string_view size = cell.substr(cell.starts_with('-') ? 1 : 0);
  return is_gap(cell) || cell == "None" || is_same_name(size, "inf") ||
         cell.find_first_not_of("-.") == std::string_view::npos;
}

double parse_date(std::string_view cell) {
  constexpr size_t kShortest = 8, kLongest = 48;
  if (cell.size() < kShortest || cell.size() > kLongest) return NAN;
  const std::string text(cell);
  std::tm time{};
  const char* rest = after_day(text.c_str(), time);
  if (rest != nullptr && (*rest == ' ' || *rest == 'T')) rest = strptime(rest + 1, "%H:%M", &time);
  if (rest == nullptr) return NAN;
  double seconds = 0;
  if (*rest == ':') {
    const size_t size = std::strspn(++rest, "0123456789.");
    seconds = parse_number({rest, size});
    rest += size;
  }
  std::tm zone{};
  if (*rest != '\0') rest = strptime(rest, "%z", &zone);
  return rest == nullptr || *rest != '\0' ? NAN : static_cast<double>(timegm(&time) - zone.tm_gmtoff) + seconds;
}

bool parse_padded_numbers(std::span<const std::string_view> cells, std::span<const size_t> chosen, char decimal,
                          double* out) {
  bool has_all = true;
  for (const size_t column : chosen) {
    double& value = *out++;
    if (parse_plain(cells[column], decimal, value)) [[likely]]
      continue;
    value = parse_number(cells[column], decimal);
    has_all = has_all && !std::isnan(value);
  }
  return has_all;
}

}  // namespace lockstep
