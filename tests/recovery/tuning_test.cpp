// A timed choice of kernels must not change a run's bits when it resumes.
#include "kernels/system/files.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

// The convolution is just large enough to be timed.
constexpr const char* kJob = R"(
data:
  train: {input: {random: normal, shape: [128, 64, 32, 32]}, target: {random: integers, below: 64, shape: [128]}}
model: [conv2d: {channels: 64, kernel: 3, padding: 1}, relu, global_avg_pool]
loss: softmax_cross_entropy
optimizer: adam
train: {batch: 64, steps: 6, checkpoint_every: 2, log_every: 1}
)";

using TunedRun = BackendTest;

TEST_P(TunedRun, KeepsItsKernelsWhenTheCacheSaysOtherwise) {
  const Scratch cache;
  const Runs runs(kJob, {.backend = backend(), .around_launcher = "env XDG_CACHE_HOME=" + for_shell(cache.path())});
  ASSERT_TRUE(succeeded(runs.train("unbroken")));
  int choices = 0;
  for (const fs::path& file : fs::directory_iterator(cache / "lockstep")) {
    if (!file.filename().string().starts_with("choice-")) continue;
    write_file(file, read_file(file) == "1" ? "0" : "1");
    ++choices;
  }
  EXPECT_EQ(choices, 2);
  runs.copy_unfinished("unbroken", "run", 2);
  ASSERT_TRUE(succeeded(runs.train("run")));
  EXPECT_TRUE(runs.are_identical("run", "unbroken"));
  // A checkpoint names the kernels.
  EXPECT_TRUE(read_file(runs.checkpoints("run").at(0)) == read_file(runs.checkpoints("unbroken").at(0)));
}

INSTANTIATE_TEST_SUITE_P(Recovery, TunedRun, testing::Values(kGpuBf16), ByName{});

}  // namespace
}  // namespace lockstep::test
