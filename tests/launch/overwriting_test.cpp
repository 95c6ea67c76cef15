// No output takes the place of an input.
#include <sys/stat.h>

#include "tests/recovery/runs.hpp"
#include "tests/support/image_folder.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTableJob = R"(
data:
  train: {file: 'part-*.csv', target: label}
  valid: {file: valid.csv, target: label}
  test: {file: test.csv, target: label}
model: [dense: {units: 1}]
loss: sigmoid_cross_entropy
optimizer: {sgd: {lr: 0.1}}
train: {batch: 2, epochs: 1}
)";

class Overwriting : public testing::Test {
 protected:
  void SetUp() override {
    for (int file = 0; const char* name : {"part-0.csv", "part-1.csv", "valid.csv", "test.csv", "new.csv"})
      runs_.write(name, fmt::format("a,b,label\n1,{0},0\n3,{0},1\n4,{0},0\n2,{0},1\n", ++file));
    ASSERT_TRUE(succeeded(runs_.train("run")));
  }

  testing::AssertionResult refuses(const Overrides& words) const {
    const auto before = runs_.contents();
    const Outcome outcome = run_lockstep(runs_, words);
    if (runs_.contents() != before) return testing::AssertionFailure() << "files have changed";
    return failed_once(outcome, kBadInput, {"would overwrite"});
  }

  Runs runs_{kTableJob, {}};
};

TEST_F(Overwriting, ATraceSparesEveryInputByAnyName) {
  fs::copy(runs_ / "run/model.safetensors", runs_ / "start.safetensors");
  fs::create_symlink("valid.csv", runs_ / "soft.json");
  fs::create_hard_link(runs_ / "test.csv", runs_ / "hard.json");
  fs::create_directory_symlink(".", runs_ / "here");
  write_images(runs_, "photos", {"cats"});
  const Overrides training{"train", "job.yaml", "--out", "new", "--set", "train.init=start.safetensors"};
  for (const char* file : {"part-1.csv", "valid.csv", "job.yaml", "start.safetensors", "soft.json", "hard.json",
                           "here/run/../part-0.csv", "run/best.safetensors", "new/metrics.jsonl",
                           "new/checkpoints/step-0000000004.safetensors", "photos/cats/0.png"})
    EXPECT_TRUE(refuses(training + Overrides{"--trace", file})) << file;
  for (const char* command : {"bench", "scale"}) EXPECT_TRUE(refuses({command, "job.yaml", "--trace", "test.csv"}));

  runs_.write("trace.json", "an earlier one");
  ASSERT_TRUE(succeeded(run_lockstep(runs_, training + Overrides{"--trace", "trace.json"})));
  EXPECT_TRUE(contains(runs_.read("trace.json"), "traceEvents"));
}

TEST_F(Overwriting, PredictAndExportSpareTheRunAndItsData) {
  fs::create_hard_link(runs_ / "run/model.safetensors", runs_ / "weights.onnx");
  fs::create_symlink("run/job.yaml", runs_ / "job.csv");
  const Overrides prediction{"predict", "run", "--input", "new*.csv", "--output"};
  for (const char* file : {"new.csv", "part-0.csv", "valid.csv", "test.csv", "job.csv"})
    EXPECT_TRUE(refuses(prediction + Overrides{file})) << file;
  EXPECT_TRUE(refuses({"export", "run", "weights.onnx"}));

  for (const char* file : {"part-0.csv", "part-1.csv"}) fs::remove(runs_ / file);
  runs_.write("scores.csv", "earlier ones");
  ASSERT_TRUE(succeeded(run_lockstep(runs_, prediction + Overrides{"scores.csv"})));
  EXPECT_EQ(occurrences(runs_.read("scores.csv"), "\n"), 5);
}

TEST_F(Overwriting, ScaleAndInitSpareTheData) {
  fs::copy(runs_ / "test.csv", runs_ / "scaling.json");
  EXPECT_TRUE(refuses({"scale", "job.yaml", "--ranks", "1", "--out", ".", "--set", "data.test.file=scaling.json"}));
  EXPECT_TRUE(failed_once(run_lockstep(runs_, {"init", "new.csv", "--output", "new.csv"}), kBadInput, {"exists"}));
}

TEST_F(Overwriting, ARunSparesInputsThatLieInItsFolder) {
  fs::create_directory(runs_ / "used");
  runs_.write("used/lockstep.lock", "");
  for (const auto& [file, name, key] : {std::tuple("run/model.safetensors", "best.safetensors", "train.init"),
                                        {"test.csv", "metrics.jsonl", "data.test.file"}}) {
    fs::copy(runs_ / file, runs_ / "used" / name);
    EXPECT_TRUE(refuses({"train", "job.yaml", "--out", "used", "--set", fmt::format("{}=used/{}", key, name)})) << name;
  }
  runs_.write("used/job.yaml", kDenseJob);
  EXPECT_TRUE(refuses({"train", "used/job.yaml", "--out", "used"}));

  fs::copy(runs_ / "test.csv", runs_ / "run/test.part");
  ASSERT_TRUE(succeeded(run_lockstep(runs_, {"train", "run/job.yaml", "--out", "run", "--set", "train.epochs=2",
                                             "--set", "data.test.file=test.part"})));
  EXPECT_EQ(runs_.saved_step("run"), 8);
  EXPECT_EQ(runs_.read("run/test.part"), runs_.read("test.csv"));
}

TEST_F(Overwriting, APipeIsNotReplacedByAFile) {
  ASSERT_EQ(mkfifo((runs_ / "pipe.csv").c_str(), 0600), 0);
  EXPECT_TRUE(failed_once(run_lockstep(runs_, {"predict", "run", "--input", "new.csv", "--output", "pipe.csv"}),
                          kBadInput, {"pipe.csv", "a device or a pipe"}));
  EXPECT_TRUE(fs::is_fifo(runs_ / "pipe.csv"));
}

}  // namespace
}  // namespace lockstep::test
