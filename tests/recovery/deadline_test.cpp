// Every wait ends, and no work is taken for a hang.
#include <fcntl.h>

#include <csignal>
#include <cstdio>

#include "kernels/system/files.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

Outcome run_scenario(const std::string& name, const Launch& launch) {
  return run_program(Scratch(), {"tests/launch_scenarios", name}, launch);
}

using Deadline = BackendTest;

TEST_P(Deadline, ALinksErrorEndsEveryKindOfWait) {
  for (const char* wait : {"rehearsal-error", "copy", "stream"})
    EXPECT_TRUE(failed_once(run_scenario(wait, {1, backend()}), kFailure, {"the fabric is down"})) << wait;
}

TEST_P(Deadline, ARehearsalThatStallsEndsAtTheTimeout) {
  EXPECT_TRUE(failed_once(run_scenario("rehearsal-stall", {1, backend()}), kFailure,
                          {"no progress for 5.", "while rehearsing"}));
}

INSTANTIATE_TEST_SUITE_P(Recovery, Deadline, every_device(), ByName{});

TEST(Watchdog, LeavesASlowAucAlone) {
  const Outcome outcome = run_scenario("slow-scoring", {});
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_TRUE(contains(outcome.out, "scored slowly"));
}

TEST(Watchdog, CountsCheckingDecodingParsingAndSavingAsProgress) {
  const Outcome outcome = run_scenario("long-work", {});
  EXPECT_TRUE(contains(outcome.out, "worked"));
  EXPECT_TRUE(failed_once(outcome, kFailure, {"no progress"}));
}

struct Command {
  std::string name;
  Overrides words;
};

using WhileDataIsRead = testing::TestWithParam<Command>;

// A lease holds up whoever opens the file, and shows that someone does.
TEST_P(WhileDataIsRead, AFrozenRankIsNamed) {
  const Runs runs(kDenseJob, {});
  ASSERT_TRUE(succeeded(runs.train("run")));
  std::signal(SIGIO, SIG_IGN);
  const File data(std::fopen((runs / "x.npy").c_str(), "r+e"));
  ASSERT_EQ(fcntl(fileno(data.get()), F_SETLEASE, F_WRLCK), 0);
  Running job(runs, Overrides{"lockstep"} + GetParam().words + Overrides{"--set", "train.timeout=3"}, {.ranks = 2});
  ASSERT_TRUE(job.reaches([&] { return fcntl(fileno(data.get()), F_GETLEASE) != F_WRLCK; }));
  ASSERT_EQ(kill(job.rank(1), SIGSTOP), 0);
  EXPECT_TRUE(failed_once(job.wait(), kFailure, {"no answer for 1.", "from rank 1 on"}));
}

INSTANTIATE_TEST_SUITE_P(Recovery, WhileDataIsRead,
                         testing::Values(Command{"train", {"train", "job.yaml", "--out", "other"}},
                                         Command{"check", {"check", "job.yaml"}},
                                         Command{"eval", {"eval", "run", "--input", "x.npy", "--target", "y.npy"}}),
                         ByName{});

}  // namespace
}  // namespace lockstep::test
