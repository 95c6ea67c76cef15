// Several hosts, cores, and `doctor`.
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "comm/threads/cores.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class ThreeHosts : public testing::Test {
 protected:
  void SetUp() override {
    const std::string namespaces = "--net --uts --mount";
    if (!may_unshare(namespaces)) GTEST_SKIP() << "making hosts from namespaces needs root";
    runs_.write("hosts", "host0 slots=1\nhost1 slots=1\nhost2 slots=1\n");
    runs_.launch = {.ranks = 3,
                    .around_launcher = fmt::format("unshare {} {}", namespaces,
                                                   for_shell(fs::absolute("tests/recovery/three_hosts.sh"))),
                    .mpirun_options = "--hostfile hosts"};
  }

  Runs runs_;
};

TEST_F(ThreeHosts, TrainAsOneRankDoes) {
  ASSERT_TRUE(succeeded(runs_.train("run")));
  const Trained alone = train_on(kCpu, load_job(runs_ / "job.yaml"));
  EXPECT_TRUE(is_close(read_trained(runs_ / "run").weights, alone.weights, 1e-4));
}

TEST_F(ThreeHosts, AreListedByDoctor) {
  runs_.launch.ranks = 1;
  runs_.launch.around_launcher += " env LSAN_OPTIONS=detect_leaks=0";
  const Outcome outcome = run_lockstep(runs_, {"doctor", "--ranks", "3", "--hostfile", "hosts"}, runs_.launch);
  ASSERT_TRUE(succeeded(outcome));
  for (const char* line :
       {"\n0     host0 ", "\n1     host1 ", "\n2     host2 ", "16384 KiB is correct", "3 rank(s) agrees"})
    EXPECT_TRUE(contains(outcome.out, line));
}

TEST_F(ThreeHosts, GetTheJobsEnvironmentButNotTheFirstHosts) {
  runs_.launch.ranks = 1;
  runs_.launch.around_launcher +=
      " env LSAN_OPTIONS=detect_leaks=0 NCCL_ALGO='ring, tree' LD_LIBRARY_PATH=/lib/site NCCL_HOSTID=first "
      "PASSWORD=secret";
  Running job(runs_, runs_.words("run", kEndless) + Overrides{"--ranks", "3", "--hostfile", "hosts"}, runs_.launch);
  ASSERT_TRUE(runs_.saves_again(job, "run"));
  const std::string variables =
      (std::ostringstream() << std::ifstream(fmt::format("/proc/{}/environ", job.rank(2))).rdbuf()).str();
  for (const char* part : {"NCCL_ALGO=ring, tree", "CUDA_VISIBLE_DEVICES=-1", "/lib/site"})
    EXPECT_TRUE(contains(variables, part));
  for (const char* part : {"NCCL_HOSTID", "PASSWORD"}) EXPECT_EQ(occurrences(variables, part), 0) << part;
}

TEST_F(ThreeHosts, OneThatIsCutOffIsNamedAndTheRunResumes) {
  constexpr int kTimeout = 12;
  Running job = runs_.start("run", kEndless + Overrides{fmt::format("train.timeout={}", kTimeout)});
  ASSERT_TRUE(runs_.saves_again(job, "run"));
  // Off the bridge, its packets vanish without an error.
  ASSERT_EQ(std::system(fmt::format("nsenter --net --target {} ip link set port2 nomaster", job.rank(0)).c_str()), 0);
  const std::array ranks{job.rank(0), job.rank(1), job.rank(2)};
  const Stopwatch watch;
  EXPECT_TRUE(failed_once(job.wait(), kFailure, {"from rank 2 on host2: dead, frozen or cut off"}));
  for (const pid_t rank : ranks)
    EXPECT_TRUE(eventually([&] { return std::ranges::count(job.processes(), rank) == 0; }, kTimeout));
  EXPECT_LT(watch.seconds(), kTimeout);
  EXPECT_TRUE(runs_.resumes_exactly("run"));
}

TEST(Cores, NearTheGpuAreChosenUnlessTheyStarveTheLoader) {
  const auto chosen = [](const char* allowed, const char* near) {
    return to_text(choose_cores(parse_cores(allowed), parse_cores(near)));
  };
  EXPECT_EQ(chosen("0-63", "16-31,48-63"), "16-31,48-63");
  EXPECT_EQ(chosen("0,2,4-7", "2-5"), "2,4-5");
  EXPECT_EQ(chosen("0-3", "3-7"), "0-3");
  EXPECT_EQ(chosen("0-3", ""), "0-3");
}

using Doctor = BackendTest;

TEST_P(Doctor, ShowsThatABindingToOneCoreIsWidened) {
  if (std::thread::hardware_concurrency() < 2) GTEST_SKIP() << "there is only one core";
  const Scratch folder;
  const Outcome outcome = run_lockstep(
      folder, {"doctor"}, {.ranks = 2, .backend = backend(), .mpirun_options = "--bind-to hwthread:overload-allowed"});
  ASSERT_TRUE(succeeded(outcome));
  for (const char* part : {"lockstep 0.", "Open MPI", "4 KiB is correct"}) EXPECT_TRUE(contains(outcome.out, part));
  const size_t header = outcome.out.find("\nrank ");
  std::string in_use;
  std::string at_launch;
  std::istringstream(outcome.out.substr(outcome.out.find("\n1  ") + outcome.out.find("cores", header) - header)) >>
      in_use >> at_launch;
  EXPECT_EQ(parse_cores(at_launch).size(), 1U) << outcome.out;
  EXPECT_GT(parse_cores(in_use).size(), 1U) << outcome.out;
}

INSTANTIATE_TEST_SUITE_P(Recovery, Doctor, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
