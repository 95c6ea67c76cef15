// What ranks get from their launcher, and the doctor's verdict on them.
#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <csignal>

#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

// Only rank `rank` has these variables.
Launch two_ranks_with(int rank, const std::string& assignments) {
  return {.ranks = 2,
          .around_rank =
              fmt::format(R"(sh -c '[ "$OMPI_COMM_WORLD_RANK" != {} ] || export {}; exec "$@"' -)", rank, assignments)};
}

TEST(NcclSettings, ThatConflictAreRefusedByName) {
  const Runs runs(kDenseJob, two_ranks_with(1, "NCCL_MAX_CTAS=4"));
  EXPECT_TRUE(
      failed_once(runs.train("run"), kBadInput, {"NCCL_MAX_CTAS is '4' here, but not set on rank 0", "rank 1 on"}));
  EXPECT_FALSE(std::filesystem::exists(runs / "run"));
  EXPECT_TRUE(failed_once(run_lockstep(runs, {"doctor"}, two_ranks_with(0, "NCCL_ALGO=tree")), kBadInput,
                          {"NCCL_ALGO is not set here, but 'tree' on rank 0"}));
}

TEST(NcclSettings, OfOneHostMayDiffer) {
  Launch launch = two_ranks_with(1, "NCCL_HOSTID=b NCCL_DEBUG=INFO NCCL_SOCKET_IFNAME=eth1 NCCL_IB_HCA=mlx5_1");
  launch.around_launcher = "env NCCL_ALGO=ring";
  EXPECT_TRUE(succeeded(Runs(kDenseJob, launch).train("run")));
}

Overrides supervised(const Runs& runs) {
  return runs.words("run", {kEndless[0]}) + Overrides{"--ranks", "2", "--restarts", "1"};
}

TEST(Supervisor, SavesOnAHangUpThatReachesMpirunToo) {
  const Runs runs;
  Running job(runs, supervised(runs), {.around_launcher = "env LSAN_OPTIONS=detect_leaks=0"});
  ASSERT_TRUE(job.prints("epoch 1/"));
  const std::array ranks{job.rank(0), job.rank(1)};
  for (const pid_t process : job.processes()) {
    if (std::ranges::count(ranks, process) == 0) kill(process, SIGHUP);
  }
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.code, kStopped) << outcome.err;
  EXPECT_TRUE(runs.resumes_exactly("run"));
}

TEST(Supervisor, SavesWhenItsPipeCloses) {
  const Runs runs;
  const Outcome outcome =
      run_program(runs, supervised(runs),
                  {.around_launcher = R"(env LSAN_OPTIONS=detect_leaks=0 bash -o pipefail -c '"$@" | head -n 2' -)"});
  EXPECT_TRUE(failed_once(outcome, kFailure, {"Broken pipe", "the run is saved"}));
  EXPECT_TRUE(runs.resumes_exactly("run"));
}

using Verdict = BackendTest;

TEST_P(Verdict, IsThatSoundRanksTrainAsOneDoes) {
  std::vector<double> losses;
  for (const int ranks : {1, 3}) {
    const Outcome outcome = run_lockstep(Scratch(), {"doctor", "--json"}, {ranks, backend()});
    ASSERT_TRUE(succeeded(outcome));
    const auto report = nlohmann::json::parse(outcome.out);
    EXPECT_EQ(report.at("ok"), true);
    EXPECT_EQ(std::ssize(report.at("ranks")), ranks);
    EXPECT_EQ(report.at("all_reduce").size(), ranks > 1 ? 2U : 0U);
    EXPECT_LT(report.at("training").at("difference"), 1e-5);
    EXPECT_NEAR(report.at("training").at("first_loss"), std::log(4), 0.2);  // of four classes
    losses.push_back(report.at("training").at("loss"));
  }
  EXPECT_LT(losses[0], 0.8);
  EXPECT_NEAR(losses[1], losses[0], 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Doctor, Verdict, every_device(), ByName{});

TEST(Verdicts, FailALinkThatSpoilsGradients) {
  const Outcome outcome = run_program(Scratch(), {"tests/launch_scenarios", "spoilt-doctor"}, {.ranks = 2});
  ASSERT_TRUE(failed_once(outcome, kFailure, {"the weights from all ranks differ by"}));
  const auto report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report.at("ok"), false);
  EXPECT_EQ(report.at("all_reduce").at(0).at("correct"), true);
  EXPECT_GT(report.at("training").at("difference"), 1e-3);
}

}  // namespace
}  // namespace lockstep::test
