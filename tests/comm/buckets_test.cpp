#include "comm/buckets/buckets.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <utility>

namespace lockstep::test {
namespace {

TEST(Buckets, TileTheBufferFromItsEndAndSplitNoParameter) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<size_t> starts(1 + random() % 30);
    size_t end = 0;
    for (size_t& start : starts) start = std::exchange(end, end + 1 + random() % 1000);
    const size_t wanted = random() % 4000;
    const std::vector<Bucket> buckets = plan_buckets(starts, end, wanted);
    for (size_t i = 0; i < buckets.size(); ++i) {
      ASSERT_EQ(buckets[i].end, end);
      ASSERT_LT(buckets[i].begin, end);
      ASSERT_EQ(std::ranges::count(starts, buckets[i].begin), 1);
      const bool is_inner = i > 0 && i + 1 < buckets.size();
      ASSERT_TRUE(!is_inner || end - buckets[i].begin >= wanted);
      end = buckets[i].begin;
    }
    ASSERT_EQ(end, 0U);
  }
}

TEST(Buckets, TheFirstIsSmallSoThatItStartsEarly) {
  std::vector<size_t> starts(40);
  for (size_t i = 0; i < starts.size(); ++i) starts[i] = 100 * i;
  std::vector<size_t> sizes;
  for (const Bucket& bucket : plan_buckets(starts, 4000, 1600)) sizes.push_back(bucket.end - bucket.begin);
  EXPECT_EQ(sizes, (std::vector<size_t>{100, 1600, 1600, 700}));
}

}  // namespace
}  // namespace lockstep::test
