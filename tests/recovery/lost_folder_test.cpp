// A job whose run folder is taken from under it.
#include <sys/wait.h>

#include <csignal>

#include "kernels/core/error.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

using Removal = void (*)(const fs::path&);

void remove_folder(const fs::path& run) { fs::remove_all(run); }
void move_folder(const fs::path& run) { fs::rename(run, run.string() + ".old"); }
void empty_folder(const fs::path& run) {
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(run), {})) fs::remove_all(file);
}

std::map<std::string, std::string> files_of_run(const Runs& runs) {
  auto files = runs.contents();
  std::erase_if(files, [](const auto& file) { return occurrences(file.first, "run.old") > 0; });
  return files;
}

TEST(LostFolder, EndsTheJobWhichLeavesTheNewerRunAlone) {
  for (const Removal take_away : {remove_folder, move_folder, empty_folder}) {
    const Runs runs(kDenseJob, {});
    // With no checkpoint due, it must notice by itself.
    Running old = runs.start("run", take_away == remove_folder ? Overrides{kEndless[0]} : kEndless);
    ASSERT_TRUE(old.prints("epoch 2/"));
    ASSERT_EQ(kill(old.launcher(), SIGSTOP), 0);
    ASSERT_EQ(waitpid(old.launcher(), nullptr, WUNTRACED), old.launcher());
    take_away(runs / "run");
    ASSERT_TRUE(succeeded(runs.train("run", {"model.1=relu", "train.checkpoint_every=6"})));
    const auto newer = files_of_run(runs);
    ASSERT_EQ(kill(old.launcher(), SIGCONT), 0);
    EXPECT_TRUE(failed_once(old.wait(), kBadInput, {"run was removed or replaced"}));
    EXPECT_TRUE(files_of_run(runs) == newer);
  }
}

TEST(LostFolder, EndsAllRanksAndIsNotRestarted) {
  const Runs runs;
  Running job(runs, runs.words("run", kEndless) + Overrides{"--ranks", "2", "--restarts", "2"},
              {.around_launcher = "env LSAN_OPTIONS=detect_leaks=0"});
  ASSERT_TRUE(runs.saves_again(job, "run"));
  move_folder(runs / "run");
  EXPECT_TRUE(failed_once(job.wait(), kBadInput, {"run was removed or replaced"}));
  EXPECT_FALSE(fs::exists(runs / "run"));
}

TEST(LostFolder, GetsNoFileThatWasBegunBeforeOrAfter) {
  for (const Removal take_away : {remove_folder, move_folder, empty_folder}) {
    const Runs runs;
    RunFolder old(runs / "run", "old");
    old.begin(nullptr, {});
    AtomicFile weights(old.destination(RunFolder::kWeightsFile));
    take_away(runs / "run");
    RunFolder newer(runs / "run", "newer");
    newer.begin(nullptr, {});
    for (const int step : {1, 2, 3}) newer.checkpoints().add(step, {});
    const auto before = files_of_run(runs);

    EXPECT_THROW(weights.commit(), InputError);
    EXPECT_THROW(old.checkpoints().add(4, {}), InputError);
    EXPECT_THROW(write_file(old.destination(RunFolder::kReportFile), "old"), InputError);
    EXPECT_THROW(old.begin(nullptr, {}), InputError);
    old.metrics().add(4, 1, {{"loss", 1}});
    old.metrics().flush();
    EXPECT_TRUE(files_of_run(runs) == before);
  }
}

TEST(LostLockFile, IsTakenAgain) {
  const Scratch folder;
  RunFolder run(folder / "run", "job");
  run.begin(nullptr, {});
  fs::remove(folder / "run" / RunFolder::kLockFile);
  run.checkpoints().add(1, {});
  EXPECT_EQ(run.checkpoints().files().size(), 1U);
  EXPECT_TRUE(contains(refusal_of([&] { const RunFolder second(folder / "run", "job"); }), "another job is writing"));
}

}  // namespace
}  // namespace lockstep::test
