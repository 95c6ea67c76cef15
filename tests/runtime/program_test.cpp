// The planning of a step: memory, the order across lanes, and fusion.
#include <bitset>
#include <random>

#include "runtime/compiler/graph/memory_plan.hpp"
#include "runtime/compiler/program/ordering.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"

namespace lockstep::test {
namespace {

constexpr unsigned kTrials = 100;
constexpr int kTasks = 40;

TEST(MemoryPlan, BuffersThatLiveTogetherNeverShareBytes) {
  for (unsigned seed = 0; seed < kTrials; ++seed) {
    std::mt19937 random(seed);
    std::vector<Lifetime> all(kTasks);
    for (Lifetime& one : all) {
      const auto first = static_cast<int>(random() % 30);
      one = {1 + random() % 5000, first, first + static_cast<int>(random() % 8)};
    }
    const size_t total = plan_memory(all);
    for (const Lifetime& a : all) {
      ASSERT_EQ(a.offset % 256, 0U) << "seed " << seed;
      ASSERT_LE(a.offset + a.bytes, total) << "seed " << seed;
      for (const Lifetime& b : all) {
        if (&a == &b || a.last < b.first || b.last < a.first) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset) << "seed " << seed;
      }
    }
  }
}

TEST(MemoryPlan, AChainOfAnyLengthNeedsTwoBuffers) {
  std::vector<Lifetime> chain(kTasks);
  for (int i = 0; i < kTasks; ++i) chain[i] = {1024, i, i + 1};
  EXPECT_EQ(plan_memory(chain), 2048U);
}

std::vector<Task> random_tasks(unsigned seed) {
  std::mt19937 random(seed);
  const std::array regions = {make_region(64), make_region(64)};
  const auto place = [&] { return Place{regions.at(random() % 2), random() % 56, 1 + random() % 8}; };
  std::vector<Task> tasks(kTasks);
  for (Task& task : tasks) {
    task.lane = static_cast<Lane>(random() % kLaneCount);
    task.reads = {place(), place()};
    task.writes = {place()};
    if (random() % 4 == 0) task.scratch = place();
  }
  return tasks;
}

bool changes_memory_of(const Task& writer, const Task& other) {
  for (const Place& written : {writer.writes[0], writer.scratch}) {
    for (const Place& used : {other.reads[0], other.reads[1], other.writes[0], other.scratch}) {
      if (written.overlaps(used)) return true;
    }
  }
  return false;
}

bool conflict(const Task& a, const Task& b) { return changes_memory_of(a, b) || changes_memory_of(b, a); }

TEST(LaneOrdering, TasksWaitForEveryConflictAndForNothingElse) {
  for (unsigned seed = 0; seed < kTrials; ++seed) {
    std::vector<Task> tasks = random_tasks(seed);
    order_across_lanes(tasks);
    std::vector<std::bitset<kTasks>> finished_before(kTasks);
    for (int later = 0; later < kTasks; ++later) {
      const Task& task = tasks[later];
      for (const int awaited : task.waits) {
        ASSERT_TRUE(awaited < later && tasks[awaited].lane != task.lane && conflict(tasks[awaited], task))
            << "seed " << seed << ": task " << later << " need not wait for " << awaited;
      }
      for (int earlier = later - 1; earlier >= 0; --earlier) {
        if (tasks[earlier].lane == task.lane || std::ranges::count(task.waits, earlier) > 0)
          (finished_before[later] |= finished_before[earlier]).set(earlier);
        ASSERT_TRUE(finished_before[later][earlier] || !conflict(tasks[earlier], task))
            << "seed " << seed << ": task " << later << " races with " << earlier;
      }
    }
  }
}

using Fusion = BackendTest;

TEST_P(Fusion, HalvesTheKernelsAndKeepsTheResults) {
  const auto trace = [](Probe& probe) {
    const Layer block = nn::sequential({nn::dense({.units = 12}), nn::relu(), nn::dropout(0.2F)});
    const Value x = probe.apply(block, Shape{9, 7});
    return exp(activation(Activation::tanh, x * 0.5F + 1) * -1) + x;
  };
  Probe fused(backend(), trace);
  Probe plain(backend(), trace, {.fused = false});
  EXPECT_LE(2 * fused.kernels(), plain.kernels());
  const Reading got = fused.run();
  const Reading want = plain.run();
  const double tolerance = backend().tolerance(1e-6, 2e-2);
  EXPECT_TRUE(is_close(got.output, want.output, tolerance));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, tolerance));
}

TEST_P(Fusion, AReluAfterAProductCostsNoKernel) {
  const Layer dense = nn::dense({.units = 300});  // too wide for a dense stack, which saves more
  const Probe bare(backend(), [&](Probe& probe) { return probe.apply(dense, Shape{9, 300}); });
  const Probe rectified(backend(), [&](Probe& probe) {
    return probe.apply(nn::sequential({dense, nn::relu()}), Shape{9, 300});
  });
  EXPECT_EQ(rectified.kernels(), bare.kernels());
}

INSTANTIATE_TEST_SUITE_P(Runtime, Fusion, every_backend(), ByName{});

}  // namespace
}  // namespace lockstep::test
