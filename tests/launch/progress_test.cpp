#include "launch/console/progress.hpp"

#include <thread>

#include "tests/support/checks.hpp"

namespace lockstep::test {
namespace {

TEST(Progress, OffATerminalPrintsOnePlainLineEveryFewSeconds) {
  Progress progress(true);
  progress.on_start({.device = "CPU", .precision = "fp32", .total_steps = 4, .epochs = 1});
  testing::internal::CaptureStdout();
  progress.on_step({.step = 1, .epoch = 1, .examples = 1000, .loss = 0.75F});
  std::this_thread::sleep_for(std::chrono::seconds(5));
  progress.on_step({.step = 2, .epoch = 1, .examples = 1000, .loss = 0.5F});
  progress.on_step({.step = 3, .epoch = 1, .examples = 1000, .loss = 0.25F});
  const std::string out = testing::internal::GetCapturedStdout();
  EXPECT_TRUE(out.starts_with("step 2/4  loss 0.5  ")) << out;
  EXPECT_TRUE(contains(out, " examples/s  0:0"));
  EXPECT_TRUE(out.ends_with(" left\n")) << out;
  EXPECT_EQ(occurrences(out, "\n"), 1) << out;
}

}  // namespace
}  // namespace lockstep::test
