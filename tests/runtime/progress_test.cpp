#include "runtime/train/progress.hpp"

#include <thread>

#include "tests/support/checks.hpp"

namespace lockstep::test {
namespace {

TEST(Progress, OffATerminalPrintsOnePlainLineEveryFewSeconds) {
  testing::internal::CaptureStdout();
  Progress progress(4, 1);
  progress.step_done(1, 1, 0.75F, 1000);
  std::this_thread::sleep_for(std::chrono::seconds(5));
  progress.step_done(2, 1, 0.5F, 1000);
  progress.step_done(3, 1, 0.25F, 1000);
  const std::string out = testing::internal::GetCapturedStdout();
  EXPECT_TRUE(out.starts_with("step 2/4  loss 0.5  ")) << out;
  EXPECT_TRUE(contains(out, " examples/s  0:0"));
  EXPECT_TRUE(out.ends_with(" left\n")) << out;
  EXPECT_EQ(occurrences(out, "\n"), 1) << out;
}

}  // namespace
}  // namespace lockstep::test
