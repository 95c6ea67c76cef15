#include "runtime/formats/bytes/pipeline.hpp"

#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

#include "comm/threads/cores.hpp"
#include "kernels/core/error.hpp"
#include "tests/support/checks.hpp"

namespace lockstep::test {
namespace {

TEST(Pipeline, KeepsTheOrderAndThrowsTheEarliestError) {
  for (const int threads : {1, 2, 7}) {
    for (const int first_bad : {0, 1, 2, 41, 99, 100}) {
      int made = 0;
      std::vector<int> seen;
      const auto next = [&](int& item) { return (item = made++) < 100; };
      const auto check = [&](int& item) {
        std::this_thread::sleep_for(std::chrono::microseconds(item == first_bad ? 3000 : item * 37 % 100));
        if (item >= first_bad) refuse("item {}", item);
      };
      const std::string refusal = refusal_of([&] {
        run_pipeline<int>(next, {{Order::any, check}, {Order::in_turn, [&](int& item) { seen.push_back(item); }}},
                          threads);
      });
      EXPECT_EQ(refusal, first_bad < 100 ? fmt::format("item {}", first_bad) : "accepted");
      std::vector<int> expected(first_bad);
      std::iota(expected.begin(), expected.end(), 0);
      EXPECT_EQ(seen, expected);
    }
  }
}

TEST(Pipeline, PutsAllItsThreadsToWork) {
  constexpr int kThreads = 4;
  constexpr int kFirst = 10;
  std::mutex mutex;
  std::condition_variable arrived;
  int made = 0;
  int waiting = 0;
  const auto meet = [&](int& item) {
    if (item < kFirst) return;
    std::unique_lock lock(mutex);
    ++waiting;
    arrived.notify_all();
    EXPECT_TRUE(arrived.wait_for(lock, std::chrono::seconds(20), [&] { return waiting == kThreads; }));
  };
  run_pipeline<int>([&](int& item) { return (item = made++) < kFirst + kThreads; }, {{Order::any, meet}}, kThreads);
  EXPECT_EQ(waiting, kThreads);
}

TEST(Pipeline, HasAThreadForEachBorrowedCore) {
  const Cores own = current_cores();
  {
    const BorrowedCores borrowed({*own.begin()});
    EXPECT_EQ(pipeline_threads(), 1);
  }
  EXPECT_EQ(current_cores(), own);
}

}  // namespace
}  // namespace lockstep::test
