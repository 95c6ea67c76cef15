// A terminal that vanishes, a pipe that closes, and standard output that fails in other ways.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "kernels/system/files.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

const std::string kWithHangups = "env --default-signal=HUP,PIPE LSAN_OPTIONS=detect_leaks=0";
const Overrides kOnTwoRanks{"--ranks", "2", "--restarts", "2"};

Launch with_output(const std::string& redirection) {
  return {.around_launcher = fmt::format(R"({} sh -c 'exec "$@" {}' sh)", kWithHangups, redirection)};
}

bool has_text(const File& source) {
  char letter = 0;
  return read(fileno(source.get()), &letter, 1) == 1;
}

TEST(Hangup, SavesAndExitsWith75) {
  for (const Overrides& more : {Overrides{}, kOnTwoRanks}) {
    const Runs runs(kDenseJob, {});
    Running job(runs, runs.words("run", {kEndless[0]}) + more, {.around_launcher = kWithHangups});
    ASSERT_TRUE(job.prints("epoch 1/"));
    ASSERT_EQ(kill(-job.launcher(), SIGHUP), 0);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.code, kStopped) << outcome.err;
    EXPECT_TRUE(contains(outcome.out, fmt::format("saved at step {};", runs.saved_step("run"))));
    if (more.empty()) {
      EXPECT_TRUE(runs.resumes_exactly("run"));
    }
  }
}

TEST(Hangup, IsIgnoredUnderNohup) {
  const Runs runs(kDenseJob, {.around_launcher = "nohup"});
  Running job = runs.start("run", kEndless);
  ASSERT_TRUE(runs.saves_again(job, "run"));
  ASSERT_EQ(kill(job.launcher(), SIGHUP), 0);
  EXPECT_TRUE(job.reaches([&, before = runs.saved_step("run")] { return runs.saved_step("run") > before + 30; }));
}

TEST(Hangup, ATerminalThatVanishesWithoutASignalAlsoSaves) {
  const Runs runs(kDenseJob, {});
  File terminal(fdopen(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC), "r+"));
  ASSERT_TRUE(terminal && unlockpt(fileno(terminal.get())) == 0);
  // Opened for writing only, it does not become the job's controlling terminal.
  Running job(runs, runs.words("run", {kEndless[0]}), with_output(fmt::format(">{}", ptsname(fileno(terminal.get())))));
  ASSERT_TRUE(eventually([&] { return has_text(terminal); }));
  terminal.reset();
  EXPECT_TRUE(failed_once(job.wait(), kFailure, {"standard output: Input/output error", "the run is saved"}));
  EXPECT_TRUE(runs.resumes_exactly("run"));
}

TEST(ClosedPipe, SavesAndFailsWithoutARestart) {
  for (const Overrides& more : {Overrides{}, kOnTwoRanks}) {
    const Runs runs(kDenseJob, {});
    ASSERT_EQ(mkfifo((runs / "pipe").c_str(), 0600), 0);
    File pipe(fdopen(open((runs / "pipe").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "r"));
    Running job(runs, runs.words("run", {kEndless[0]}) + more, with_output(">pipe"));
    ASSERT_TRUE(eventually([&] { return has_text(pipe); }));
    pipe.reset();
    const Outcome outcome = job.wait();
    EXPECT_TRUE(failed_once(outcome, kFailure, {"standard output: Broken pipe", "the run is saved"}));
    EXPECT_EQ(occurrences(outcome.err, "restart 1"), 0);
    EXPECT_GT(runs.saved_step("run"), 0);
    if (more.empty()) {
      EXPECT_TRUE(runs.resumes_exactly("run"));
    }
  }
}

TEST(FailedOutput, IsAFailureInEveryCommand) {
  const Runs runs(kStatefulJob, {});
  ASSERT_TRUE(succeeded(runs.train("run")));
  runs.write("table.csv", "a,b,label\n1,2,0\n3,5,1\n4,1,0\n2,2,1\n");
  const Overrides evaluation{"eval", "run", "--input", "text.txt"};
  for (const Overrides& words : {Overrides{"--version"},
                                 {"train", "--help"},
                                 {"init", "table.csv", "--output", "new.yaml"},
                                 {"check", "job.yaml"},
                                 {"doctor"},
                                 {"doctor", "--json", "--ranks", "2"},
                                 {"train", "job.yaml", "--out", "run"},
                                 {"train", "job.yaml", "--out", "other"},
                                 {"train", "job.yaml", "--out", "run", "--ranks", "1"},
                                 evaluation,
                                 evaluation + Overrides{"--json"},
                                 {"generate", "run", "--prompt", "w1"}}) {
    EXPECT_TRUE(failed_once(run_lockstep(runs, words, with_output(">/dev/full")), kFailure,
                            {"standard output: No space left on device"}))
        << words.back();
  }
}

TEST(FailedOutput, ThatIsClosedDoesNotEndUpInAFileOfTheRun) {
  const Runs runs(kDenseJob, with_output(">&-"));
  EXPECT_TRUE(failed_once(runs.train("run"), kFailure, {"standard output: Bad file descriptor"}));
  for (const auto& [name, content] : runs.contents()) EXPECT_EQ(occurrences(content, "Training on"), 0) << name;
}

}  // namespace
}  // namespace lockstep::test
