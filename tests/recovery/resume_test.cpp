// A resumed run against one that was never interrupted.
#include <csignal>
#include <random>
#include <thread>

#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

// The kept checkpoints are those of steps 12, 18 and 20: the first lies within the third epoch.
const Overrides kEverySix{"train.checkpoint_every=6"};

testing::AssertionResult resumed_from(const Outcome& outcome, int step) {
  if (auto result = succeeded(outcome); !result) return result;
  return contains(outcome.out, fmt::format("Resuming from the checkpoint of step {}", step));
}

struct Model {
  std::string name;
  const char* job;
  Overrides overrides{};
};

const Model kDense{"dense", kDenseJob}, kConvolution{"convolution", kConvolutionJob}, kLstm{"lstm", kStatefulJob};
const Model kStreamedLstm{"streamed_lstm", kStatefulJob, {"train.stream_data=true", "train.micro_batch=2"}};
// The validation loss only rises, so the rate is cut at every other epoch.
const Model kPlateau{"plateau", kDenseJob, {"schedule={plateau: {patience: 1}}", "optimizer.adamw.lr=0.1"}};

using Resume = TableTest<Model>;

TEST_P(Resume, WithinAnEpochIsBitIdentical) {
  const Runs runs(row().job, {2, backend()});
  ASSERT_TRUE(succeeded(runs.train("unbroken", kEverySix + row().overrides)));
  runs.copy_unfinished("unbroken", "run", 2);
  ASSERT_TRUE(resumed_from(runs.train("run", kEverySix + row().overrides), 12));
  EXPECT_TRUE(runs.are_identical("run", "unbroken"));
  EXPECT_TRUE(runs.read("run/checkpoints/step-0000000020.safetensors") ==
              runs.read("unbroken/checkpoints/step-0000000020.safetensors"));
}

INSTANTIATE_TEST_SUITE_P(Recovery, Resume,
                         testing::Values(std::tuple(kDense, kCpuBf16), std::tuple(kConvolution, kCpu),
                                         std::tuple(kLstm, kCpu), std::tuple(kStreamedLstm, kCpu),
                                         std::tuple(kPlateau, kCpu), std::tuple(kConvolution, kGpuBf16),
                                         std::tuple(kLstm, kGpuBf16)),
                         ByName{});

using ResumeElsewhere = TableTest<Model>;

TEST_P(ResumeElsewhere, OnThreeCpuRanksGoesOnWithTheSameBatches) {
  Runs runs(row().job, {backend().is_gpu() ? 1 : 2, backend()});
  ASSERT_TRUE(succeeded(runs.train("unbroken", kEverySix + row().overrides)));
  runs.copy_unfinished("unbroken", "run", 2);
  runs.launch = {.ranks = 3};
  ASSERT_TRUE(resumed_from(runs.train("run"), 12));
  const Trained resumed = read_trained(runs / "run");
  const Trained unbroken = read_trained(runs / "unbroken");
  EXPECT_EQ(resumed.metrics.at("step"), unbroken.metrics.at("step"));
  EXPECT_TRUE(is_close(resumed.metrics.at("loss"), unbroken.metrics.at("loss"), 1e-4));
  EXPECT_TRUE(is_close(resumed.weights, unbroken.weights, 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Recovery, ResumeElsewhere,
                         testing::Values(std::tuple(kConvolution, kCpu), std::tuple(kStreamedLstm, kCpu),
                                         std::tuple(kConvolution, kGpu), std::tuple(kLstm, kGpu)),
                         ByName{});

TEST(Extend, MoreEpochsEqualALongerRunAndFewerAreRefused) {
  const Runs runs;
  ASSERT_TRUE(succeeded(runs.train("unbroken", {"train.epochs=6"})));
  ASSERT_TRUE(succeeded(runs.train("run")));
  ASSERT_TRUE(resumed_from(runs.train("run", {"train.epochs=6"}), 20));
  EXPECT_TRUE(runs.are_identical("run", "unbroken"));
  EXPECT_TRUE(contains(runs.read("run/job.yaml"), "epochs: 6"));

  const auto before = runs.contents();
  EXPECT_TRUE(contains(runs.train("run", {"train.epochs=6"}).out, "finished run"));
  EXPECT_TRUE(failed_once(runs.train("run"), kBadInput, {"reached step 30", "ends at step 20"}));
  EXPECT_TRUE(runs.contents() == before);
}

TEST(Extend, ACosineScheduleFollowsTheCurveOfTheLongerRun) {
  const Runs runs(kConvolutionJob, {});
  ASSERT_TRUE(succeeded(runs.train("longer", {"train.epochs=6"})));
  ASSERT_TRUE(succeeded(runs.train("run")));
  ASSERT_TRUE(resumed_from(runs.train("run", {"train.epochs=6"}), 20));
  const std::vector<float> rates = read_trained(runs / "run").metrics.at("lr");
  EXPECT_GT(rates.at(20), rates.at(19));
  EXPECT_EQ(rates.at(20), read_trained(runs / "longer").metrics.at("lr").at(20));
}

// The files in format-1/ were written by the first release. Never write them anew.
TEST(CheckpointFormat, VersionOneStillResumes) {
  const Runs runs(kDenseJob, {});
  fs::copy("tests/recovery/format-1", runs.path(), fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  ASSERT_TRUE(resumed_from(runs.train("stopped"), 7));
  EXPECT_TRUE(is_close(read_trained(runs / "stopped").weights, read_safetensors(runs / "final.safetensors"), 1e-4));
}

// One run is killed again and again. It saves at every step, so most kills meet a save; a fifth meet start-up.
TEST(Kills, AHundredAtSeededMomentsLeaveARunThatResumes) {
  constexpr int kKills = 100;
  const Runs runs;
  std::mt19937 random(2027);
  int during_a_save = 0;
  for (int round = 0; round < kKills; ++round) {
    SCOPED_TRACE(round);
    const int before = runs.saved_step("run");
    Running job = runs.start("run", kEndless + Overrides{"train.checkpoint_every=1"});
    if (round % 5 == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 600'000));
    } else {
      ASSERT_TRUE(job.prints(before > 0 ? fmt::format("checkpoint of step {}", before) : "Training on"));
      const pid_t victim = std::array{job.rank(0), job.rank(1), job.launcher()}[random() % 3];
      ASSERT_TRUE(runs.saves_again(job, "run"));
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
      ASSERT_EQ(kill(victim, SIGKILL), 0);
    }
    job.kill_all();
    ASSERT_GE(runs.saved_step("run"), before);
    for (const fs::path& file : runs.checkpoints("run")) ASSERT_NO_THROW(read_checkpoint(file));
    if (round == 0) continue;
    for (const fs::path& file : fs::directory_iterator(runs / "run/checkpoints"))
      during_a_save += file.extension() == ".part" ? 1 : 0;
  }
  EXPECT_GT(during_a_save, 0);
  ASSERT_TRUE(runs.resumes_exactly("run"));
  fmt::print("{0} of {0} kills resumed, {1} of them from beside a half-written checkpoint\n", kKills, during_a_save);
  for (const auto& entry : runs.contents()) EXPECT_FALSE(entry.first.ends_with(".part")) << entry.first;
}

}  // namespace
}  // namespace lockstep::test
