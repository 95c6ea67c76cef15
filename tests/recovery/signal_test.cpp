// Stops on request, and the launcher that restarts.
#include <csignal>

#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

constexpr int kLauncher = -1;

struct Request {
  std::string name;
  int signal, ranks, receiver;
};

testing::AssertionResult stopped_and_saved(const Runs& runs, const Outcome& outcome) {
  if (outcome.code != kStopped || occurrences(outcome.err, "lockstep: error") > 0)
    return testing::AssertionFailure() << "exit code " << outcome.code << "\n" << outcome.err;
  return contains(outcome.out, fmt::format("Stopped on request and saved at step {};", runs.saved_step("run")));
}

using Stop = TableTest<Request>;

TEST_P(Stop, MakesAllRanksSaveAndExitWith75) {
  const Runs runs(kDenseJob, {row().ranks, backend()});
  Running job = runs.start("run", {kEndless[0]});
  ASSERT_TRUE(job.prints("epoch 1/"));
  ASSERT_EQ(kill(row().receiver == kLauncher ? job.launcher() : job.rank(row().receiver), row().signal), 0);
  ASSERT_TRUE(stopped_and_saved(runs, job.wait()));
  EXPECT_EQ(runs.checkpoints("run").size(), 1U);
  EXPECT_FALSE(std::filesystem::exists(runs / "run/model.safetensors"));
  EXPECT_TRUE(runs.resumes_exactly("run"));
}

INSTANTIATE_TEST_SUITE_P(Recovery, Stop,
                         testing::Values(std::tuple(Request{"usr1_to_the_last_rank", SIGUSR1, 3, 2}, kCpu),
                                         std::tuple(Request{"term_to_the_root", SIGTERM, 2, 0}, kCpu),
                                         std::tuple(Request{"usr1_to_mpirun", SIGUSR1, 2, kLauncher}, kCpu),
                                         std::tuple(Request{"ctrl_c_alone", SIGINT, 1, kLauncher}, kCpu),
                                         std::tuple(Request{"term_to_the_last_rank", SIGTERM, 2, 1}, kGpuBf16)),
                         ByName{});

class Supervised : public testing::Test {
 protected:
  Running start(const Overrides& overrides) const {
    return {runs_,
            runs_.words("run", overrides) + Overrides{"--ranks", "2", "--restarts", "2"},
            {.around_launcher = "env LSAN_OPTIONS=detect_leaks=0"}};
  }

  Runs runs_;
};

TEST_F(Supervised, RelaunchesAfterADeathAndAFreezeAndSavesOnCtrlC) {
  Running job = start(kEndless + Overrides{"train.timeout=5"});
  ASSERT_TRUE(runs_.saves_again(job, "run"));
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const pid_t root = job.rank(0);
    ASSERT_EQ(kill(job.rank(1), signal), 0);
    ASSERT_TRUE(job.reaches([&] { return std::ranges::count(job.processes(), root) == 0; }));
    ASSERT_TRUE(runs_.saves_again(job, "run"));
  }
  ASSERT_EQ(kill(-job.launcher(), SIGINT), 0);  // to the process group, as a terminal sends it
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.code, kStopped) << outcome.err;
  EXPECT_TRUE(contains(outcome.err, "restart 2 of 2"));
  EXPECT_EQ(occurrences(outcome.out, "Resuming"), 2);
  EXPECT_TRUE(runs_.resumes_exactly("run"));
}

TEST_F(Supervised, GivesUpAfterItsRestartsAndNeverRepeatsABadJob) {
  const Outcome failing = start({"optimizer={sgd: {lr: 1e9}}", "loss=mse", "model=[dense: {units: 1}]"}).wait();
  EXPECT_EQ(failing.code, kFailure);
  EXPECT_EQ(occurrences(failing.out, "Training on 2 x"), 3);
  EXPECT_TRUE(failed_once(start({"train.shufle=true"}).wait(), kBadInput, {"shufle"}));
  EXPECT_TRUE(succeeded(start({}).wait()));
}

}  // namespace
}  // namespace lockstep::test
