// What `train` makes of a run folder that was changed, damaged, filled or taken.
#include "runtime/formats/bytes/checksum.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

const std::string kNewest = "run/checkpoints/step-0000000018.safetensors";

// "run" has the checkpoints of steps 12 and 18, out of 20.
class Unfinished : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(succeeded(runs_.train("unbroken", {"train.checkpoint_every=6"})));
    ASSERT_EQ(runs_.checkpoints("unbroken").size(), CheckpointFolder::kKept);
    runs_.copy_unfinished("unbroken", "run", 1);
  }

  void expect_refusal(const Overrides& overrides, const std::vector<std::string>& parts) const {
    const auto before = runs_.contents();
    EXPECT_TRUE(failed_once(runs_.train("run", overrides), kBadInput, parts));
    EXPECT_TRUE(runs_.contents() == before);
  }

  void expect_fallback() const {
    const Outcome outcome = runs_.train("run");
    ASSERT_TRUE(succeeded(outcome));
    EXPECT_EQ(occurrences(outcome.err, kNewest + " is damaged"), 1) << outcome.err;
    EXPECT_TRUE(contains(outcome.out, "checkpoint of step 12"));
    EXPECT_TRUE(runs_.are_identical("run", "unbroken"));
    EXPECT_TRUE(fs::exists(runs_ / (kNewest + ".damaged")));
  }

  Runs runs_{kDenseJob, {}};
};

TEST_F(Unfinished, AChangedJobIsRefusedWithWhatDiffers) {
  expect_refusal({"model.0.dense.units=11"}, {"model.0.dense.units is 11 here, but 10 in its checkpoint"});
  expect_refusal({"model.2.dropout.rate=0.4"}, {"model.2.dropout.rate is 0.4 here, but 0.3"});
  expect_refusal({"model.1=relu"}, {"model.1 is relu here, but tanh"});
  expect_refusal({"optimizer.adamw.weight_decay=0.02", "train.batch=4"},
                 {"optimizer.weight_decay is 0.02", "train.batch is 4"});
}

TEST_F(Unfinished, OneChangedValueInTheDataIsRefused) {
  std::string bytes = runs_.read("x.npy");
  bytes[bytes.size() - 4] ^= 1;
  runs_.write("x.npy", bytes);
  expect_refusal({}, {"data.train.input is [37, 6] with checksum"});
}

TEST_F(Unfinished, MovedDataAndOtherSpellingsAreNoChange) {
  fs::rename(runs_ / "x.npy", runs_ / "moved.npy");
  ASSERT_TRUE(succeeded(runs_.train("run", {"data.train.input=moved.npy", "model.2.dropout.rate=3e-1"})));
  EXPECT_TRUE(runs_.are_identical("run", "unbroken"));
}

TEST_F(Unfinished, AFlippedBitIsNamedAndTheCheckpointBeforeIsUsed) {
  std::string bytes = runs_.read(kNewest);
  bytes[bytes.size() - 100] ^= 1;
  runs_.write(kNewest, bytes);
  expect_fallback();
}

TEST_F(Unfinished, ATruncatedCheckpointIsNamedAndTheOneBeforeIsUsed) {
  fs::resize_file(runs_ / kNewest, 100);
  expect_fallback();
}

TEST_F(Unfinished, WithOnlyDamagedCheckpointsNothingIsOverwritten) {
  for (const fs::path& file : runs_.checkpoints("run")) fs::resize_file(file, 0);
  expect_refusal({}, {"every checkpoint in run/checkpoints is damaged"});
}

TEST_F(Unfinished, ALaterFormatIsRefusedInsteadOfPassedOver) {
  write_safetensors(
      runs_ / kNewest, {},
      {{"lockstep_checkpoint", "2"}, {"crc32", Checksum().add(std::string("lockstep_checkpoint=2\n")).text()}});
  expect_refusal({}, {kNewest, "format 2"});
}

TEST_F(Unfinished, StaleWeightsDoNotPassForTheEnd) {
  fs::copy(runs_ / "unbroken/model.safetensors", runs_ / "run");
  ASSERT_TRUE(succeeded(runs_.train("run", {"train.steps=18"})));
  EXPECT_NE(read_trained(runs_ / "run").weights, read_trained(runs_ / "unbroken").weights);
}

TEST_F(Unfinished, AFullDiskIsReportedAndHarmsNoCheckpoint) {
  if (!may_unshare("--mount")) GTEST_SKIP() << "mounting a small disk needs root";
  // Runs the job on a copy of the folder, on a disk with a free page for the events and one more, and brings back
  // what is left of it.
  runs_.write("on_a_full_disk.sh", R"(set -e
    mv run kept && mkdir run && mount -t tmpfs -o size=256k none run && cp -r kept/. run && rm -f run/report.html
    head -c 8192 /dev/zero >run/spare && ! cat /dev/zero >run/filler 2>/dev/null && rm run/spare
    "$@" || code=$?
    rm run/filler && cp -r run left && umount run && rmdir run && mv left run
    exit "${code:-0}")");
  runs_.launch = {.ranks = 2, .around_launcher = "unshare --mount sh on_a_full_disk.sh"};
  const Outcome outcome = runs_.train("run", kEndless + Overrides{"train.log_every=100000000"});
  EXPECT_TRUE(failed_once(outcome, kFailure, {"run/checkpoints/step-0000000021", "No space left on device"}));
  EXPECT_EQ(std::distance(fs::directory_iterator(runs_ / "run/checkpoints"), {}), 2);
  runs_.launch = {};
  EXPECT_TRUE(contains(runs_.train("run").out, "checkpoint of step 18"));
  EXPECT_TRUE(runs_.are_identical("run", "unbroken"));
}

TEST(TwoJobs, CannotWriteOneFolder) {
  const Runs runs;
  Running first = runs.start("run", kEndless);
  ASSERT_TRUE(runs.saves_again(first, "run"));
  EXPECT_TRUE(failed_once(runs.train("run", kEndless), kBadInput, {"another job is writing to run"}));
  EXPECT_TRUE(runs.saves_again(first, "run"));
}

}  // namespace
}  // namespace lockstep::test
