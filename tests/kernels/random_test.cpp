#include "kernels/math/random.cuh"

#include <gtest/gtest.h>

#include <vector>

namespace lockstep::test {
namespace {

using Words = std::vector<unsigned>;

Words words_of(const RandomBits& bits) { return {std::begin(bits.word), std::end(bits.word)}; }

// The known answers of Random123 for philox4x32 with 10 rounds.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_EQ(words_of(philox(0, 0, {{0, 0, 0, 0}})), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words_of(philox(~0U, ~0U, {{~0U, ~0U, ~0U, ~0U}})),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(words_of(philox(0xa4093822, 0x299f31d0, {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}})),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(UnitInterval, ReachesNeitherEnd) {
  EXPECT_GT(unit_interval(0), 0);
  EXPECT_LT(unit_interval(~0U), 1);
}

TEST(Permutation, SendsAnIndexEverywhereEquallyOften) {
  constexpr int kCount = 10;
  constexpr unsigned kEpochs = 10'000;
  for (int index = 0; index < kCount; ++index) {
    std::vector<int> landings(kCount);
    for (unsigned epoch = 0; epoch < kEpochs; ++epoch) ++landings.at(permuted(index, kCount, 0, epoch));
    for (const int count : landings) EXPECT_NEAR(count, 1000, 150) << "index " << index;  // five deviations
  }
}

}  // namespace
}  // namespace lockstep::test
