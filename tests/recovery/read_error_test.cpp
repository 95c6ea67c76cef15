// Streamed data that turns out to be broken in mid-run.
#include <fstream>

#include "kernels/core/error.hpp"
#include "launch/train.hpp"
#include "tests/recovery/runs.hpp"
#include "tests/support/image_folder.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// Six steps to the epoch.
constexpr const char* kImageJob = R"(
data: {train: {folder: train}, valid: {folder: valid}, test: {folder: test}}
model: [conv2d: {channels: 4, kernel: 3}, batch_norm, relu, flatten, dropout: {rate: 0.2}, dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 0.01}}
schedule: {plateau: {patience: 0}}
train: {batch: 4, epochs: 2, log_every: 1, shuffle: false, stream_data: true}
)";

class ReadError : public BackendTest {
 protected:
  // Breaks `file` where only decoding finds it.
  void expect_saved_and_resumed(const std::string& file, int step, int ranks, const Overrides& overrides = {}) const {
    SCOPED_TRACE(fmt::format("{} on {} rank(s)", file, ranks));
    const Runs runs(kImageJob, {ranks, backend()});
    write_images(runs, "train", {"a", "b", "c"}, 8);
    for (const char* set : {"valid", "test"}) write_images(runs, set, {"a", "b", "c"});
    ASSERT_TRUE(succeeded(runs.train("unbroken", overrides)));

    const std::string sound = runs.read(file);
    runs.write(file, std::string(sound).replace(100, 20, 20, 'x'));
    for (int attempt = 0; attempt < (ranks == 1 ? 2 : 1); ++attempt) {
      ASSERT_TRUE(failed_once(runs.train("run", overrides), kBadInput, {file}));
      ASSERT_EQ(runs.saved_step("run"), step);
    }
    runs.write(file, sound);
    ASSERT_TRUE(succeeded(runs.train("run", overrides)));
    EXPECT_TRUE(runs.are_identical("run", "unbroken"));
    EXPECT_EQ(runs.read("run/best.safetensors"), runs.read("unbroken/best.safetensors"));
  }
};

TEST_P(ReadError, InTrainingSavesTheLastGoodStep) {
  expect_saved_and_resumed("train/a/0.png", 0, 1);
  expect_saved_and_resumed("train/b/1.png", 2, 1);
  expect_saved_and_resumed("train/b/1.png", 2, 2, {"train.checkpoint_every=2"});
  expect_saved_and_resumed("train/c/7.png", 5, 2);
}

TEST_P(ReadError, InAnyMicroBatchLeavesShardedMomentsAlone) {
  const Overrides overrides{"train.micro_batch=1", "train.shard_optimizer=true", "train.bf16_gradients=true"};
  for (const char* file : {"train/b/6.png", "train/b/7.png"}) expect_saved_and_resumed(file, 3, 2, overrides);
}

TEST_P(ReadError, InAnEvaluationSavesTheRunWhichThenRepeatsIt) {
  expect_saved_and_resumed("valid/b/1.png", 6, 2);
  expect_saved_and_resumed("valid/b/1.png", 4, 1, {"train.steps=4"});
  expect_saved_and_resumed("test/b/1.png", 12, 2);
}

TEST_P(ReadError, OfATokenLeavesTheCarriedStatesOfTheLastGoodStep) {
  constexpr int64_t kLane = 400'000'000, kSteps = 16, kBadStep = 2100;  // past the tokens that are checked beforehand
  const Runs runs(R"(
data: {train: {token_file: vast.bin, steps: 16}}
model: [embedding: {vocab: 16, units: 4}, lstm: {units: 4, stateful: true}, dense]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.1}}
train: {batch: 2, steps: 2120, log_every: 1}
)",
                  {backend().is_gpu() ? 1 : 2, backend()});
  std::filesystem::resize_file(runs.write("vast.bin", ""), 2 * (2 * kLane + 1));
  const auto write_at = [&](int64_t position, const std::vector<uint16_t>& tokens) {
    std::fstream(runs / "vast.bin", std::ios::in | std::ios::out | std::ios::binary).seekp(2 * position)
        << bytes_of(tokens);
  };
  const std::vector<float> text = class_array(200, 16)->values(0, 200);
  for (const int64_t lane : {0, 1}) write_at(lane * kLane + (kBadStep - 4) * kSteps, {text.begin(), text.end()});

  const int64_t position = kLane + kBadStep * kSteps + 5;
  write_at(position, {60'000});
  ASSERT_TRUE(failed_once(runs.train("run"), kBadInput, {"vast.bin", "is 60000"}));
  EXPECT_EQ(runs.saved_step("run"), kBadStep);
  write_at(position, {3});
  for (const char* run : {"run", "unbroken"}) ASSERT_TRUE(succeeded(runs.train(run)));
  EXPECT_TRUE(runs.are_identical("run", "unbroken"));
}

// Labels that are lost once the run folder has metrics.
class LostLabels : public Column {
 public:
  LostLabels(int examples, std::filesystem::path metrics)
      : Column({"the labels", {examples}}), metrics_(std::move(metrics)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    if (std::filesystem::exists(metrics_)) refuse("the labels are gone");
    for (int64_t i = 0; i < count; ++i) static_cast<float*>(out)[i] = static_cast<float>((first + i) % 2);
  }

 private:
  std::filesystem::path metrics_;
};

// For an AUC, the root reads the targets itself.
TEST(LostTargets, SaveTheRunAtItsFirstEvaluation) {
  for (const bool streams : {false, true}) {
    const Runs runs("", {});
    const Job job{.train = {normal_array({8, 2}), class_array(8, 2)},
                  .valid = {normal_array({8, 2}), std::make_shared<LostLabels>(8, runs / "run/metrics.jsonl")},
                  .model = nn::dense({.units = 2}),
                  .loss = nn::softmax_cross_entropy(),
                  .settings = {.batch = 2, .epochs = 2, .stream_data = streams}};
    EXPECT_THROW(train(Rank(lone_world(), DeviceChoice::cpu), job, runs / "run"), SharedError);
    EXPECT_EQ(runs.saved_step("run"), 4);
  }
}

INSTANTIATE_TEST_SUITE_P(Recovery, ReadError, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
