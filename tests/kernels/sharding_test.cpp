#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/batch/cursor.cuh"

namespace lockstep::test {
namespace {

struct Setting {
  int examples, batch;
  int ranks = 1, most_at_once = 0;
  bool shuffle = true;
  unsigned seed = 0;
};

// What all ranks take in one epoch, by step and by position in the global batch.
std::vector<int> order_of(const Setting& setting, int epoch) {
  std::vector<int> order(setting.examples, -1);
  for (int rank = 0; rank < setting.ranks; ++rank) {
    const Sharding sharding = Sharding::of(setting.examples, setting.batch, rank, setting.ranks, setting.most_at_once,
                                           setting.shuffle, setting.seed);
    EXPECT_TRUE(setting.most_at_once == 0 || sharding.slots <= setting.most_at_once);
    const int first = epoch * sharding.steps_per_epoch();
    for (Cursor cursor{sharding, first}; cursor.step < first + sharding.steps_per_epoch(); cursor.advance()) {
      for (int slot = 0; slot < sharding.slots; ++slot) {
        if (!cursor.is_filled(slot)) continue;
        int& place = order.at((cursor.step - first) * sharding.batch + cursor.position(slot));
        EXPECT_EQ(place, -1) << "two slots have one position";
        place = cursor.example(slot);
      }
    }
  }
  return order;
}

std::vector<int> file_order(int examples) {
  std::vector<int> order(examples);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

TEST(Sharding, TakesEachExampleOncePerEpochInAnOrderThatIgnoresTheRanks) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](unsigned bound) { return static_cast<int>(random() % bound); };
    Setting setting{.examples = 1 + below(300), .batch = 1 + below(64), .seed = seed};
    const int epoch = below(5);
    std::vector<int> alone = order_of(setting, epoch);
    setting.ranks = 2 + below(12);
    setting.most_at_once = below(6);
    ASSERT_EQ(order_of(setting, epoch), alone);
    std::ranges::sort(alone);
    ASSERT_EQ(alone, file_order(setting.examples));
  }
}

TEST(Sharding, ShufflesAfreshForEachEpochAndSeed) {
  const std::vector<int> first = order_of({.examples = 100, .batch = 8}, 0);
  EXPECT_NE(first, file_order(100));
  EXPECT_NE(first, order_of({.examples = 100, .batch = 8}, 1));
  EXPECT_NE(first, order_of({.examples = 100, .batch = 8, .seed = 1}, 0));
}

TEST(Sharding, KeepsTheFileOrderWithoutShuffling) {
  EXPECT_EQ(order_of({.examples = 100, .batch = 8, .ranks = 3, .shuffle = false}, 2), file_order(100));
}

}  // namespace
}  // namespace lockstep::test
