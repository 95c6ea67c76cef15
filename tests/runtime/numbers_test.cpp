#include "runtime/formats/words/numbers.hpp"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <string>

namespace lockstep::test {
namespace {

TEST(Numbers, TheFastParserGivesTheGeneralOnesBitsWhateverFollowsTheCell) {
  const std::string letters = "01234567890123456789012345678901234567890123456789..,-+e /:\xFF";
  std::mt19937 random(0);
  int numbers = 0;
  for (int i = 0; i < 100'000; ++i) {
    std::string text(i % 20 + kCellPadding, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    if (i % 3 == 0) text[0] = '-';
    const std::string_view cell(text.data(), text.size() - kCellPadding);
    for (const char mark : {'.', ','}) {
      const double expected = parse_number(cell, mark);
      numbers += std::isnan(expected) ? 0 : 1;
      double value = 0;
      ASSERT_EQ(parse_padded_numbers({&cell, 1}, std::array<size_t, 1>{0}, mark, &value), !std::isnan(expected))
          << cell;
      ASSERT_EQ(std::bit_cast<uint64_t>(value), std::bit_cast<uint64_t>(expected)) << cell;
    }
  }
  EXPECT_GT(numbers, 50'000);
}

TEST(Numbers, OnlyAWholeFiniteCellIsOne) {
  EXPECT_EQ(parse_number("+1,5E2", ','), 150);
  EXPECT_EQ(parse_number("TRUE"), 1);
  for (const char* cell : {"", "-", "+-1", "1,5", "1.2.3", "12 GeV", "inf", "nan", "1e39"})
    EXPECT_TRUE(std::isnan(parse_number(cell))) << cell;
}

}  // namespace
}  // namespace lockstep::test
