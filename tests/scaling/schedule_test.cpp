#include "comm/buckets/schedule.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace lockstep::test {
namespace {

// `layers` equal parameters, whose gradients come a millisecond apart.
StepCosts even_layers(size_t layers, size_t floats_each) {
  StepCosts costs{.floats = layers * floats_each, .starts = {}, .ready = {}, .backward_end = 1e-3 * layers};
  for (size_t layer = 0; layer < layers; ++layer) {
    costs.starts.push_back(layer * floats_each);
    costs.ready.push_back(1e-3 * static_cast<double>(layers - layer));
  }
  return costs;
}

// Two ranks send 4 bytes per float, so this takes 0.1 ms and half a millisecond for each 128,000 floats.
const ExchangeOptions kTwoRanks{.ranks = 2, .link = {100, 1.024}};

TEST(ExchangeSchedule, ASmallModelTakesOneCollective) {
  const ExchangeSchedule schedule = plan_exchange(even_layers(8, 1024), kTwoRanks);
  EXPECT_EQ(schedule.buckets.size(), 1U);
  EXPECT_FALSE(schedule.has_closing());
}

TEST(ExchangeSchedule, BucketsFollowTheLinkAndTheLayers) {
  StepCosts costs = even_layers(8, 128000);
  EXPECT_EQ(plan_exchange(costs, kTwoRanks).buckets.size(), 8U);
  EXPECT_EQ(plan_exchange(costs, {.ranks = 2, .link = {900, 1.024}}).buckets.size(), 4U);
  costs.ready.assign(8, costs.backward_end);
  EXPECT_EQ(plan_exchange(costs, kTwoRanks).buckets.size(), 4U) << "gradients that come together travel together";
}

TEST(ExchangeSchedule, TheModelExposesOnlyTheLastBucket) {
  const StepCosts costs = even_layers(8, 128000);
  EXPECT_NEAR(predict_step(plan_exchange(costs, kTwoRanks), costs, kTwoRanks), 8e-3 + 0.6e-3, 1e-9);
  ExchangeOptions serial = kTwoRanks;
  serial.overlap = false;
  EXPECT_NEAR(predict_step(plan_exchange(costs, serial), costs, serial), 8e-3 + 4.1e-3, 1e-9);
}

TEST(ExchangeSchedule, TheUpdateHidesTheLastBucketUnlessGradientsAreClipped) {
  StepCosts costs = even_layers(8, 128000);
  costs.update_per_float = 1e-3 / 1024000;
  const ExchangeSchedule schedule = plan_exchange(costs, kTwoRanks);
  EXPECT_EQ(schedule.awaited, 7U);
  EXPECT_NEAR(predict_step(schedule, costs, kTwoRanks), 8e-3 + 0.1e-3 + 1e-3, 1e-6);
  ExchangeOptions clipped = kTwoRanks;
  clipped.clips = true;
  EXPECT_EQ(plan_exchange(costs, clipped).awaited, 8U);
}

TEST(ExchangeSchedule, EachFloatTravelsExactlyOnce) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const size_t each = 128 * (1 + random() % 20);
    const StepCosts costs = even_layers(1 + random() % 12, each);
    ExchangeOptions options{.ranks = static_cast<int>(2 + random() % 40), .link = {1, 1}, .sharded = seed % 2 == 0};
    const size_t table = costs.starts[random() % costs.starts.size()];
    if (seed % 4 == 1) options.tables = {{table, table + each}};
    const ExchangeSchedule schedule = plan_exchange(costs, options);
    std::vector<Bucket> runs = options.tables;
    runs.push_back(schedule.remainder);
    const int parts = options.sharded ? options.ranks : 1;
    for (const Bucket& bucket : schedule.buckets) {
      for (int part = 0; part < parts; ++part) runs.push_back(bucket.part(part, parts));
    }
    std::vector<int> times(costs.floats);
    for (const Bucket& run : runs) {
      ASSERT_EQ(run.begin % kPack, 0U);
      for (size_t at = run.begin; at < run.end; ++at) ++times.at(at);
    }
    ASSERT_EQ(std::ranges::count(times, 1), std::ssize(times));
  }
}

}  // namespace
}  // namespace lockstep::test
