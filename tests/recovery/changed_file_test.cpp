// Mapped files that are cut or rewritten while they are in use.
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "runtime/formats/bytes/watched_file.hpp"
#include "tests/recovery/failing_disk.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

const Overrides kStreamed{kEndless[0], "train.stream_data=true"};

using Change = void (*)(const fs::path&);

void cut(const fs::path& file) { fs::resize_file(file, 0); }
// Within the last page, where a read gives zeros and no signal.
void trim(const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 16); }
void rewrite(const fs::path& file) {
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(-16, std::ios::end)
      << std::string(16, '\0');
}
void move_and_rewrite(const fs::path& file) {
  fs::rename(file, file.string() + ".old");
  rewrite(file.string() + ".old");
}

// The resumed run can equal the unbroken one only if no step that saw the change was kept.
void expect_saved_before(Change change, const Runs& runs, const std::string& file) {
  const std::string sound = runs.read(file);
  Running job = runs.start("run", kStreamed);
  ASSERT_TRUE(job.prints("epoch 1/"));
  change(runs / file);
  const Outcome outcome = job.wait();
  ASSERT_TRUE(failed_once(outcome, kFailure, {file + " changed while it was in use"}));
  ASSERT_TRUE(contains(outcome.out, fmt::format("Saved at step {};", runs.saved_step("run"))));
  runs.write(file, sound);
  EXPECT_TRUE(runs.resumes_exactly("run"));
}

std::string job_with(const std::string& data, const std::string& layers = "dense: {units: 3}") {
  return fmt::format(
      "data: {{train: {{{}}}}}\nmodel: [{}]\nloss: softmax_cross_entropy\noptimizer: {{adam: {{lr: 0.01}}}}\n"
      "train: {{batch: 8, epochs: 1, log_every: 1}}\n",
      data, layers);
}

TEST(ChangedFile, AnArrayIsNamedAndTheLastGoodStepIsSaved) {
  for (const Change change : {cut, trim, rewrite, move_and_rewrite})
    expect_saved_before(change, Runs(kDenseJob, {}), "x.npy");
  expect_saved_before(rewrite, Runs(kDenseJob, {.ranks = 2}), "y.npy");
}

TEST(ChangedFile, SoAreIdxAndTokenFiles) {
  const Runs images(job_with("input: x.idx, target: y.npy", "flatten, dense: {units: 3}"), {});
  images.write("x.idx",
               std::string("\0\0\x08\x03\0\0\0\x25\0\0\0\2\0\0\0\2", 16) + images.read("text.txt").substr(0, 37 * 4));
  expect_saved_before(cut, images, "x.idx");

  const Runs tokens(job_with("token_file: t.bin, steps: 4", "embedding: {vocab: 9, units: 4}, dense"), {});
  const std::vector<float> text = class_array(100, 9)->values(0, 100);
  tokens.write("t.bin", bytes_of(std::vector<uint16_t>(text.begin(), text.end())));
  expect_saved_before(rewrite, tokens, "t.bin");
}

class ManyFiles : public testing::Test {
 protected:
  ManyFiles() {
    for (int i = 10; i < 40; ++i) {
      runs_.write_array(fmt::format("x{}.npy", i), {2, 6}, normal_array({2, 6}, i)->values(0, 2));
      runs_.write_array(fmt::format("y{}.npy", i), {2}, {0, static_cast<float>(i % 3)});
    }
  }

  Runs runs_{job_with("input: 'x?*.npy', target: 'y?*.npy'"), {}};
};

TEST_F(ManyFiles, AChangeFromThisHostIsCaughtAtItsStep) { expect_saved_before(rewrite, runs_, "x39.npy"); }

// A write through a mapping that was there first raises no event, just as one from another host.
TEST_F(ManyFiles, AnyOtherChangeIsCaughtBeforeItIsSaved) {
  const std::string sound = runs_.read("x39.npy");
  const File file(std::fopen((runs_ / "x39.npy").c_str(), "r+e"));
  void* bytes = mmap(nullptr, sound.size(), PROT_WRITE, MAP_SHARED, fileno(file.get()), 0);
  ASSERT_NE(bytes, MAP_FAILED);
  Running job = runs_.start("run", kStreamed + Overrides{"train.checkpoint_every=20"});
  ASSERT_TRUE(runs_.saves_again(job, "run"));
  ASSERT_EQ(futimens(fileno(file.get()), nullptr), 0);
  std::fill_n(static_cast<char*>(bytes) + sound.size() - 16, 16, 0);
  ASSERT_EQ(munmap(bytes, sound.size()), 0);
  ASSERT_TRUE(failed_once(job.wait(), kFailure, {"x39.npy changed", "not saved"}));
  runs_.write("x39.npy", sound);
  EXPECT_TRUE(runs_.resumes_exactly("run"));
}

TEST(ChangedFile, OneThatIsReplacedOrRemovedIsReadAsItWas) {
  const Runs runs(kDenseJob, {});
  Running job = runs.start("run", kStreamed + kEndless);
  ASSERT_TRUE(runs.saves_again(job, "run"));
  fs::rename(runs.write("other", "other"), runs / "x.npy");
  const std::string labels = runs.read("y.npy");
  fs::remove(runs / "y.npy");
  for (int saves = 0; saves < 4; ++saves) ASSERT_TRUE(runs.saves_again(job, "run"));
  ASSERT_EQ(kill(job.launcher(), SIGUSR1), 0);
  EXPECT_EQ(job.wait().code, kStopped);
  runs.write("x.npy", Runs().read("x.npy"));
  runs.write("y.npy", labels);
  EXPECT_TRUE(runs.resumes_exactly("run"));
}

TEST(ChangedFile, EvalAndPredictNameItAndGiveNoResult) {
  const Runs runs(kDenseJob, {});
  ASSERT_TRUE(succeeded(runs.train("run")));
  for (const char* streams : {"train.stream_data=false", "train.stream_data=true"}) {
    for (const Overrides& words : {Overrides{"eval", "--target", "y.npy"}, {"predict", "--output", "scores.csv"}}) {
      runs.write("new.npy", runs.read("x.npy"));
      const Outcome outcome = run_lockstep(runs, words + Overrides{"run", "--input", "new.npy", "--set", streams},
                                           on_failing_disk("mmap", "model.safetensors", "FAULT_CUTS=new.npy"));
      EXPECT_TRUE(failed_once(outcome, kFailure, {"new.npy changed while it was in use"})) << words[0];
      EXPECT_EQ(occurrences(outcome.out, "accuracy"), 0);
      EXPECT_FALSE(fs::exists(runs / "scores.csv"));
    }
  }
}

std::string failure_of_check() {
  try {
    check_watched_files();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "none";
}

// A page that a disk cannot deliver raises the same signal as one past the end, but the file looks unchanged.
TEST(LostPage, IsAReadErrorEvenOnceTheFileIsClosed) {
  const Scratch folder;
  const fs::path file = folder.write_array("x.npy", {2}, {3, 4});
  const auto [bytes, written] = std::pair(fs::file_size(file), fs::last_write_time(file));
  ColumnPtr column = open_array(file);
  EXPECT_EQ(column->values(0, 2), (std::vector<float>{3, 4}));
  EXPECT_EQ(failure_of_check(), "none");
  cut(file);
  EXPECT_EQ(column->values(0, 2), (std::vector<float>{0, 0}));
  fs::resize_file(file, bytes);
  fs::last_write_time(file, written);
  column.reset();
  EXPECT_TRUE(contains(failure_of_check(), "x.npy: Input/output error"));
  EXPECT_EQ(failure_of_check(), "none");
}

}  // namespace
}  // namespace lockstep::test
