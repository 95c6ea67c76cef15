// EIO and ESTALE are failures, which are retried. They say nothing about a file's content.
#include "tests/recovery/failing_disk.hpp"

#include <cerrno>
#include <cstring>

#include "tests/recovery/runs.hpp"
#include "tests/support/image_folder.hpp"

namespace lockstep::test {
namespace {

Launch failing(const std::string& call, const std::string& file, int reason, int after = 0) {
  return on_failing_disk(call, file, fmt::format("FAULT_ERRNO={} FAULT_AFTER={}", reason, after));
}

// Fails the first such call, then the second, and so on, until the command makes no more.
void expect_each_call_is_a_failure(const Scratch& folder, const std::vector<std::string>& words,
                                   const std::string& file, const std::vector<std::string>& calls) {
  for (const std::string& call : calls) {
    int after = 0;
    for (;; ++after) {
      const int reason = after % 2 == 0 ? EIO : ESTALE;
      const Outcome outcome = run_lockstep(folder, words, failing(call, file, reason, after));
      if (outcome.code == kDone) break;
      ASSERT_TRUE(failed_once(outcome, kFailure, {std::strerror(reason)})) << call << " " << after << " of " << file;
    }
    EXPECT_GT(after, 0) << call << " of " << file;
  }
}

TEST(FailingDisk, IsAFailureWhereverAJobOrItsDataIsRead) {
  const Runs runs(kDenseJob, {});
  expect_each_call_is_a_failure(runs, {"check", "job.yaml"}, "job.yaml", {"stat", "open", "read"});
  expect_each_call_is_a_failure(runs, {"check", "job.yaml"}, "x.npy", {"stat", "open", "read", "mmap"});

  runs.write_gzipped("table.csv.gz", "a,b,label\n1,2,0\n3,5,1\n4,1,2\n");
  expect_each_call_is_a_failure(
      runs,
      {"check", "job.yaml", "--set", "data={train: {file: table.csv.gz, target: label}}", "--set", "train.batch=2"},
      "table.csv.gz", {"read"});

  runs.write("words.yaml", kStatefulJob);
  expect_each_call_is_a_failure(runs, {"check", "words.yaml"}, "text.txt", {"read"});
}

TEST(FailingDisk, HidesNoFileFromAGlob) {
  const Runs runs(kDenseJob, {});
  for (const char* part : {"parts/a", "parts/b"}) {
    std::filesystem::create_directories(runs / part);
    runs.write(std::string(part) + "/table.csv", "a,b,label\n1,2,0\n3,5,1\n4,1,2\n");
  }
  const std::vector<std::string> words{
      "check", "job.yaml", "--set", "data={train: {file: parts/*/*.csv, target: label}}", "--set", "train.batch=2"};
  expect_each_call_is_a_failure(runs, words, "parts/b", {"readdir"});
}

TEST(FailingDisk, NeitherBreaksAnImageNorHidesAClass) {
  const Runs runs(kDenseJob, {});
  write_images(runs, "photos", {"cats", "dogs", "owls"});
  const std::vector<std::string> words{
      "check", "job.yaml",     "--set", "data={train: {folder: photos}}", "--set", "model=[flatten, dense: {units: 3}]",
      "--set", "train.batch=2"};
  expect_each_call_is_a_failure(runs, words, "dogs/1.png", {"read"});
  expect_each_call_is_a_failure(runs, words, "photos/dogs", {"readdir"});
  std::filesystem::rename(runs / "photos/owls", runs / "elsewhere");
  std::filesystem::create_directory_symlink(runs / "elsewhere", runs / "photos/owls");
  EXPECT_TRUE(failed_once(run_lockstep(runs, words, failing("stat", "photos/owls", EIO)), kFailure, {"photos/owls"}));
}

TEST(FailingDisk, NeverMakesACheckpointPassForDamaged) {
  Runs runs(kDenseJob, {});
  ASSERT_TRUE(succeeded(runs.train("unbroken", {"train.checkpoint_every=6"})));
  runs.copy_unfinished("unbroken", "run", 1);
  const auto before = runs.contents();
  const auto expect_left_alone = [&](const Launch& launch, int code, int reason) {
    runs.launch = launch;
    const Outcome outcome = runs.train("run");
    EXPECT_TRUE(failed_once(outcome, code, {std::strerror(reason)})) << launch.around_rank;
    EXPECT_EQ(occurrences(outcome.err, "damaged"), 0) << outcome.err;
    EXPECT_TRUE(runs.contents() == before) << launch.around_rank;
  };
  for (const int reason : {EIO, ESTALE}) {
    for (const char* call : {"stat", "open", "read", "mmap"})
      expect_left_alone(failing(call, "step-0000000018", reason), kFailure, reason);
  }
  expect_left_alone(failing("readdir", "checkpoints", EIO, 1), kFailure, EIO);
  expect_left_alone(failing("open", "step-0000000018", EACCES, 1), kBadInput, EACCES);
  expect_left_alone(failing("mmap", "step-0000000018", ENOMEM), kBadInput, ENOMEM);

  runs.launch = {};
  EXPECT_TRUE(contains(runs.train("run").out, "checkpoint of step 18"));
  EXPECT_TRUE(runs.are_identical("run", "unbroken"));
  expect_each_call_is_a_failure(runs, {"eval", "run"}, "model.safetensors", {"stat", "read"});
}

TEST(FailingDisk, IsAFailureWhenWritingToo) {
  Runs runs(kDenseJob, failing("fsync", "step-0000000012", ESTALE));
  EXPECT_TRUE(failed_once(runs.train("run", {"train.checkpoint_every=6"}), kFailure, {"step-0000000012", "Stale"}));
  EXPECT_EQ(runs.saved_step("run"), 6);
}

}  // namespace
}  // namespace lockstep::test
