// Decisions that all ranks must take alike: skipping a step, giving up, cutting the rate and stopping early.
#include <algorithm>

#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

constexpr const char* kRegression = R"(
data:
  train: {input: x.npy, target: y.npy}
model: [dense: {units: 5}, tanh, dense: {units: 1, name: head}]
loss: mse
optimizer: {adam: {lr: 0.01}}
train: {batch: 8, steps: 3, shuffle: false, log_every: 1, checkpoint_every: 1}
)";

class NotFinite : public BackendTest {
 protected:
  void spoil_targets(const std::vector<int>& examples, float value) const {
    std::vector<float> targets(37, 1);
    for (const int example : examples) targets[example] = value;
    runs_.write_array("y.npy", {37}, targets);
  }

  Runs runs_{kRegression, {2, backend()}};
};

TEST_P(NotFinite, OnOneRankMakesAllSkipTheStepWithStateUntouched) {
  spoil_targets({15}, 3e38F);  // rank 1's, in step 2: twice the error is infinite
  const Outcome outcome = runs_.train("run");
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_EQ(occurrences(outcome.out, "was skipped"), 1);
  EXPECT_TRUE(contains(outcome.out, "step 2 was skipped"));
  const auto after = [&](int step) { return read_checkpoint(runs_.checkpoints("run").at(3 - step)); };
  EXPECT_EQ(after(2).tensors, after(1).tensors);
  EXPECT_NE(after(3).tensors, after(2).tensors);
  EXPECT_EQ(after(3).number("updates"), 2);
}

TEST_P(NotFinite, SeveralInARowEndTheJobAndNameTheStepAndTheLayer) {
  // With weights of 0 the layers before the head get no gradient.
  spoil_targets({7, 15, 23, 31, 36}, 1e30F);
  EXPECT_TRUE(
      failed_once(runs_.train("run", {"train.steps=40", "train.init={uniform: 0}", "train.checkpoint_every=40"}),
                  kFailure, {"from step 1 up to step 10", "in layer head (head.bias)"}));
}

INSTANTIATE_TEST_SUITE_P(Recovery, NotFinite, every_device(), ByName{});

TEST(CarriedState, ThatIsNotFiniteSpoilsNoLaterStep) {
  std::vector<float> inputs(8 * 3, 0.1F);
  std::fill_n(&inputs[2 * 3], 3, 3e38F);  // the first lane's second batch, which overflows the sum
  const Runs runs(R"(
data: {train: {input: x.npy, target: {random: normal, shape: [8, 3, 1]}}}
model: [rnn: {units: 4, stateful: true, activation: relu}, dense: {units: 1}]
loss: mse
optimizer: sgd
train: {batch: 2, epochs: 1, init: start.safetensors})");
  runs.write_array("x.npy", {8, 3, 1}, inputs);
  const auto ones = [](const Shape& shape) { return HostTensor{shape, std::vector<float>(element_count(shape), 1)}; };
  write_safetensors(runs / "start.safetensors", {{"0.weight_ih_l0", ones({4, 1})},
                                                 {"0.weight_hh_l0", ones({4, 4})},
                                                 {"0.bias_ih_l0", ones({4})},
                                                 {"0.bias_hh_l0", ones({4})},
                                                 {"1.weight", ones({1, 4})},
                                                 {"1.bias", ones({1})}});
  const Outcome outcome = runs.train("run");
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_EQ(occurrences(outcome.out, "was skipped"), 1) << outcome.out;
}

// The bias climbs from 0 towards 1. Rank 0's validation target of 0 only gets worse and rank 1's of 1 only better,
// while the global loss is least at a bias of one half.
class GlobalMetric : public testing::Test {
 protected:
  void SetUp() override {
    runs_.write_array("x.npy", {2, 1}, {0, 0});
    runs_.write_array("y.npy", {2}, {1, 1});
    runs_.write_array("v.npy", {2}, {0, 1});
  }

  // The bias is 1 - 0.8^epoch: 0.488 after the third.
  Runs runs_{R"(
data: {train: {input: x.npy, target: y.npy}, valid: {input: x.npy, target: v.npy}}
model: [dense: {units: 1}]
loss: mse
optimizer: {sgd: {lr: 0.1}}
train: {batch: 2, epochs: 20, log_every: 1, checkpoint_every: 1, init: {uniform: 0}})"};
};

TEST_F(GlobalMetric, StopsEarlyAlsoAcrossAResumeAndKeepsTheBestWeights) {
  const Overrides patient{"train.early_stop={patience: 3}"};
  EXPECT_TRUE(contains(runs_.train("unbroken", patient).out, "Stopping early"));
  EXPECT_EQ(runs_.saved_step("unbroken"), 6);
  runs_.copy_unfinished("unbroken", "run", 2);
  ASSERT_TRUE(succeeded(runs_.train("run", patient)));
  EXPECT_TRUE(runs_.are_identical("run", "unbroken"));
  EXPECT_NEAR(read_safetensors(runs_ / "run/best.safetensors").at("0.bias").values[0], 0.488, 1e-6);
  EXPECT_TRUE(contains(runs_.train("run", patient).out, "finished run"));
}

TEST_F(GlobalMetric, CutsTheRateOnAPlateau) {
  ASSERT_TRUE(succeeded(runs_.train("run", {"schedule={plateau: {patience: 1, factor: 0.5}}", "train.epochs=6"})));
  EXPECT_EQ(read_trained(runs_ / "run").metrics.at("lr"), (std::vector{0.1F, 0.1F, 0.1F, 0.1F, 0.1F, 0.05F}));
}

TEST_F(GlobalMetric, MustBeOneThatTheJobHas) {
  EXPECT_TRUE(failed_once(runs_.train("run", {"train.early_stop={patience: 3, metric: valid_accuracy}"}), kBadInput,
                          {"'valid_accuracy'", "loss, valid_loss"}));
}

}  // namespace
}  // namespace lockstep::test
