// Ranks that die, freeze, hang, drift apart or were never alike.
#include <csignal>
#include <sstream>
#include <thread>

#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

constexpr int kTimeout = 8;
const Overrides kWatched = kEndless + Overrides{fmt::format("train.timeout={}", kTimeout)};

std::string rank_here(int rank) { return fmt::format("rank {} on {}", rank, World::host()); }

// Signals a rank in mid-run, and expects all to have ended within the timeout.
Outcome after_signal(const Runs& runs, int rank, int signal) {
  Running job = runs.start("run", kWatched);
  EXPECT_TRUE(runs.saves_again(job, "run"));
  EXPECT_EQ(kill(job.rank(rank), signal), 0);
  const Stopwatch watch;
  Outcome outcome = job.wait();
  EXPECT_TRUE(eventually([&] { return job.processes().empty(); }, kTimeout));
  EXPECT_LT(watch.seconds(), kTimeout);
  return outcome;
}

Outcome run_scenario(const Runs& runs, const std::string& name) {
  return run_program(runs, {"tests/fault_scenarios", name}, runs.launch);
}

class Fault : public BackendTest {
 protected:
  Runs runs_{kDenseJob, {2, backend()}};
};

// mpirun sees the death first, and names the rank itself.
TEST_P(Fault, ADeadRankEndsTheJobWhichThenResumes) {
  const Outcome outcome = after_signal(runs_, 1, SIGKILL);
  EXPECT_NE(outcome.code, 0);
  EXPECT_TRUE(contains(outcome.out + outcome.err, "rank 1 "));
  EXPECT_TRUE(contains(outcome.out + outcome.err, World::host().substr(0, World::host().find('.'))));
  EXPECT_TRUE(runs_.resumes_exactly("run"));
}

TEST_P(Fault, AFrozenRankIsNamed) {
  EXPECT_TRUE(failed_once(after_signal(runs_, 1, SIGSTOP), kFailure, {"no answer", rank_here(1)}));
}

TEST_P(Fault, PredictKeepsToTheTimeoutToo) {
  constexpr int64_t kRows = 4'000'000;
  ASSERT_TRUE(succeeded(runs_.train("run")));
  const std::string header =
      npy_file(fmt::format("'descr': '<f4', 'fortran_order': False, 'shape': ({}, 6)", kRows), "");
  std::filesystem::resize_file(runs_.write("many.npy", header), header.size() + kRows * 6 * sizeof(float));
  std::filesystem::create_directory(runs_ / "out");
  Running job(runs_,
              {"lockstep", "predict", "run", "--input", "many.npy", "--output", "out/scores.npy", "--device",
               backend().device_name(), "--set", fmt::format("train.timeout={}", kTimeout)},
              runs_.launch);
  ASSERT_TRUE(job.reaches([&] { return !std::filesystem::is_empty(runs_ / "out"); }));
  ASSERT_EQ(kill(job.rank(1), SIGSTOP), 0);
  EXPECT_TRUE(failed_once(job.wait(), kFailure, {"no answer", rank_here(1)}));
}

TEST_P(Fault, ARankThatIsAliveButStuckIsNamedEvenIfTheAbortHangs) {
  Running job(runs_, {"tests/fault_scenarios", "stuck-abort"}, runs_.launch);
  ASSERT_TRUE(runs_.saves_again(job, "run"));
  const Stopwatch watch;
  EXPECT_TRUE(failed_once(job.wait(), kFailure, {"no progress", "while training", "waiting for " + rank_here(1)}));
  EXPECT_LT(watch.seconds(), 12);  // a timeout of 3 s, 2 s for the abort, and mpirun's own delays
}

TEST_P(Fault, MemoryStaysFlatOverAHundredThousandSteps) {
  if (backend().is_gpu()) runs_.launch.ranks = 1;  // ranks that share a GPU would take an hour
  // Blocks that a thread keeps for reuse would count as taken.
  runs_.launch.around_rank = "env GLIBC_TUNABLES=glibc.malloc.tcache_count=0";
  const Outcome outcome = run_scenario(runs_, "memory");
  ASSERT_TRUE(succeeded(outcome));
  ASSERT_EQ(occurrences(outcome.out, "growth "), runs_.launch.ranks);
  std::istringstream lines(outcome.out.substr(outcome.out.find("growth ")));
  std::string word;
  for (int64_t heap = 0, resident = 0, device = 0; lines >> word >> heap >> resident >> device;) {
    fmt::print("Growth: heap {} bytes, resident {} bytes, {} device objects\n", heap, resident, device);
    EXPECT_LT(heap, 100'000);
    EXPECT_LT(resident, 2 << 20);
    EXPECT_EQ(device, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Recovery, Fault, every_device(), ByName{});

TEST(Watchdog, NamesAFrozenRootOnce) {
  const Runs runs(kDenseJob, {.ranks = 3});
  EXPECT_TRUE(failed_once(after_signal(runs, 0, SIGSTOP), kFailure, {"no answer", rank_here(0)}));
}

TEST(Watchdog, NamesADeadRankWhereTheLauncherWouldGoOn) {
  const Runs runs(kDenseJob, {.ranks = 2, .mpirun_options = "--bind-to none --enable-recovery"});
  const Outcome outcome = after_signal(runs, 1, SIGKILL);
  EXPECT_TRUE(contains(outcome.err, "from " + rank_here(1) + ": dead"));
}

TEST(Watchdog, EndsASingleRankThatIsStuck) {
  EXPECT_TRUE(failed_once(run_scenario(Runs(kDenseJob, {}), "stuck"), kFailure, {"no progress", "train.timeout"}));
}

TEST(Watchdog, EndsAJobWhoseRankNeverJoins) {
  const Runs runs(kDenseJob,
                  {.ranks = 2,
                   .around_launcher = "env LOCKSTEP_JOIN_TIMEOUT=2",
                   .around_rank = R"(sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || exec sleep 200; exec "$@"' -)"});
  EXPECT_TRUE(failed_once(runs.train("run"), kFailure, {"waiting for all ranks to start"}));
}

TEST(Watchdog, LeavesASlowStartAndASlowSaveAlone) {
  const Stopwatch watch;
  EXPECT_TRUE(succeeded(run_scenario(Runs(), "slow")));
  EXPECT_GT(watch.seconds(), 8);
}

TEST(Watchdog, LeavesAJobAloneThatIsSuspendedAsAWhole) {
  const Runs runs;
  Running job = runs.start("run", kEndless + Overrides{"train.timeout=3"});
  ASSERT_TRUE(runs.saves_again(job, "run"));
  for (const pid_t process : job.processes()) kill(process, SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(4));
  for (const pid_t process : job.processes()) kill(process, SIGCONT);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  ASSERT_EQ(kill(job.rank(0), SIGUSR1), 0);
  EXPECT_EQ(job.wait().code, kStopped);
}

TEST(Replicas, ThatDifferAreNamedAndNotSaved) {
  const Runs runs;
  EXPECT_TRUE(failed_once(run_scenario(runs, "diverged"), kFailure, {"after step 10", rank_here(1), "differs"}));
  EXPECT_EQ(runs.saved_step("run"), 5);
}

// Rank 1 reads its own copy of the job and the data.
class UnlikeRanks : public testing::Test {
 protected:
  void expect_refusal(const std::vector<std::string>& parts) {
    runs_.launch.around_rank =
        fmt::format(R"(sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || cd "$0"; exec "$@"' {})", for_shell(copy_.path()));
    EXPECT_TRUE(failed_once(runs_.train("run"), kBadInput, parts + Overrides{rank_here(1)}));
    EXPECT_FALSE(std::filesystem::exists(runs_ / "run"));
  }
  void edit(const std::string& before, const std::string& after) const {
    std::string text = kDenseJob;
    copy_.write("job.yaml", text.replace(text.find(before), before.size(), after));
  }

  Runs runs_, copy_;
};

TEST_F(UnlikeRanks, AnotherJobIsRefused) {
  edit("lr: 0.01", "lr: 0.02");
  expect_refusal({"optimizer.lr is 0.02 here, but 0.01 on rank 0"});
}

TEST_F(UnlikeRanks, AnotherScheduleOfCollectivesIsRefused) {
  edit("batch: 8", "batch: 8, bucket_mb: 0.001");
  expect_refusal({"the schedule of collectives"});
}

TEST_F(UnlikeRanks, OneOtherValueInTheDataIsRefused) {
  std::vector<float> values = read_array(copy_ / "x.npy").values;
  values[0] += 1;  // in the part that rank 0 validates
  copy_.write_array("x.npy", {37, 6}, values);
  expect_refusal({"data.train.input"});
}

TEST(Launcher, ThatStartedRanksWhichMpiCannotSeeIsRefused) {
  for (const char* variables : {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0", "PMI_SIZE=4"}) {
    const Runs runs(kDenseJob, {.around_launcher = fmt::format("env {}", variables)});
    EXPECT_TRUE(failed_once(runs.train("run"), kBadInput, {"started 4 ranks", "MPI sees one"}));
    EXPECT_FALSE(std::filesystem::exists(runs / "run"));
  }
  EXPECT_TRUE(succeeded(Runs(kDenseJob, {.around_launcher = "env SLURM_NTASKS=4"}).train("run")));  // a batch script
}

}  // namespace
}  // namespace lockstep::test
