// What batch normalization counts and keeps. Its gradients are in gradient_test.cpp, and PyTorch's results in stored/.
#include <cmath>

#include "runtime/train/step/plan.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

struct Figures {
  double mean = 0, variance = 0;  // unbiased
};

Figures figures_of(const std::vector<float>& values) {
  const auto count = static_cast<double>(values.size());
  Figures figures;
  for (const float value : values) figures.mean += value / count;
  for (const float value : values) figures.variance += std::pow(value - figures.mean, 2) / (count - 1);
  return figures;
}

// One feature, and running statistics that are those of the last batch which counted.
Job measuring(const Shape& shape, const std::vector<float>& values, int batch) {
  return {.train = {.input = array_in_memory(shape, values), .target = normal_array(shape)},
          .model = nn::sequential({nn::batch_norm({.momentum = 1})}),
          .loss = nn::mse(),
          .settings = {.batch = batch, .epochs = 1, .shuffle = false}};
}

void expect_statistics(const NamedTensors& weights, const std::vector<float>& of_values) {
  const Figures want = figures_of(of_values);
  EXPECT_NEAR(weights.at("0.running_mean").values.at(0), want.mean, 1e-6 * (1 + std::abs(want.mean)));
  EXPECT_NEAR(weights.at("0.running_var").values.at(0), want.variance, 1e-3 * want.variance);
}

using BatchNorm = BackendTest;

TEST_P(BatchNorm, KeepsTheVarianceOfValuesFarFromZero) {
  std::vector<float> values = normal_array({5000})->values(0, 5000);
  for (float& value : values) value += 1e4F;
  expect_statistics(train_on(backend(), measuring({5000, 1}, values, 5000)).weights, values);
}

TEST_P(BatchNorm, CountsNoEmptySlot) {
  expect_statistics(train_on(backend(), measuring({7, 1}, {1, 2, 3, 4, 10, 20, 40}, 4)).weights, {10, 20, 40});
}

TEST_P(BatchNorm, LearnsNoStatisticsFromASingleValue) {
  expect_statistics(train_on(backend(), measuring({5, 1}, {1, 2, 3, 5, 10}, 4)).weights, {1, 2, 3, 5});
  EXPECT_TRUE(contains(refusal_of([&] { train_on(backend(), measuring({2, 1}, {1, 2}, 1)); }), "raise train.batch"));
}

TEST_P(BatchNorm, CountsNoPaddedStep) {
  Job job = measuring({3, 3, 1}, {NAN, NAN, NAN, 7, 9, NAN, 1, 2, 4}, 3);
  job.train.length = array_in_memory({3}, {0, 2, 3});
  expect_statistics(train_on(backend(), job).weights, {7, 9, 1, 2, 4});
}

TEST_P(BatchNorm, TakesEachMicroBatchByItself) {
  Job job = measuring({6, 1}, {1, 2, 3, 10, 20, 40}, 6);
  job.settings.micro_batch = 3;
  expect_statistics(train_on(backend(), job).weights, {10, 20, 40});
}

TEST_P(BatchNorm, ForgetsASkippedStep) {
  Job job = measuring({9, 1}, {1, 2, 6, 50, 60, 90, 2, 4, 9}, 3);
  job.model = nn::sequential({nn::batch_norm({.momentum = 0.5F})});
  job.train.target = array_in_memory({9, 1}, {0, 0, 0, 3e38F, 0, 0, 0, 0, 0});
  const NamedTensors weights = train_on(backend(), job).weights;
  EXPECT_FLOAT_EQ(weights.at("0.running_mean").values.at(0), 3 / 4.0F + 5 / 2.0F);
  EXPECT_FLOAT_EQ(weights.at("0.running_var").values.at(0), 1 / 4.0F + 7 / 4.0F + 13 / 2.0F);
}

INSTANTIATE_TEST_SUITE_P(Layers, BatchNorm, every_device(), ByName{});

TEST(BatchNormFile, MayHoldPyTorchsBatchCountButNoNegativeVariance) {
  const Job job = measuring({2, 1}, {1, 7}, 2);
  NamedTensors tensors{{"0.weight", {{1}, {2}}},
                       {"0.bias", {{1}, {1}}},
                       {"0.running_mean", {{1}, {3}}},
                       {"0.running_var", {{1}, {4}}},
                       {"0.num_batches_tracked", {{}, {9}}}};
  EXPECT_TRUE(is_close(predict_on(kCpu, job, tensors, job.train), {-1, 5}, 1e-5));
  tensors["0.running_var"].values[0] = -1;
  EXPECT_TRUE(contains(refusal_of([&] { predict_on(kCpu, job, tensors, job.train); }), "negative variance"));
  tensors.erase("0.running_var");
  EXPECT_TRUE(contains(refusal_of([&] { predict_on(kCpu, job, tensors, job.train); }), "no tensor 0.running_var"));
}

// Shares are uneven on three ranks, and the last batch of two examples leaves all ranks but the first without any.
constexpr const char* kJob = R"(
data:
  train: {input: {random: normal, shape: [34, 3, 6, 6]}, target: {random: integers, below: 3, shape: [34]}}
  valid: {input: {random: normal, shape: [9, 3, 6, 6]}, target: {random: integers, below: 3, shape: [9]}}
model:
  - conv2d: {channels: 8, kernel: 3, bias: false}
  - batch_norm
  - relu
  - residual:
      body: [conv2d: {channels: 16, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm]
      shortcut: [conv2d: {channels: 16, kernel: 1, stride: 2, bias: false}, batch_norm]
  - relu
  - global_avg_pool
  - dense: {units: 3}
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.05, momentum: 0.5, weight_decay: 0.1, decay_norms_and_biases: false}}
train: {batch: 8, epochs: 2, log_every: 1, bucket_mb: 0.0005, precision: fp32}
)";

using BatchNormOnRanks = BackendTest;

TEST_P(BatchNormOnRanks, GivesTheResultOfOneRankAndResumesExactly) {
  const Runs runs(kJob, {backend().is_gpu() ? 2 : 3, backend()});
  const Overrides overrides{"train.checkpoint_every=4", "train.shard_optimizer=true"};
  ASSERT_TRUE(succeeded(runs.train("unbroken", overrides)));
  const Trained alone = train_on(backend(), load_job(runs / "job.yaml"));
  const Trained together = read_trained(runs / "unbroken");
  EXPECT_TRUE(is_close(together.weights, alone.weights, 1e-4));
  EXPECT_TRUE(is_close(together.metrics.at("valid_loss"), alone.metrics.at("valid_loss"), 1e-4));

  runs.copy_unfinished("unbroken", "run", 2);
  const Outcome resumed = runs.train("run", overrides);
  ASSERT_TRUE(succeeded(resumed));
  EXPECT_TRUE(contains(resumed.out, "Resuming from the checkpoint of step 4"));
  EXPECT_TRUE(runs.are_identical("run", "unbroken"));
}

TEST_P(BatchNormOnRanks, WithoutSyncKeepsTheMeanOfTheRanksStatistics) {
  const Runs runs(
      "{data: {train: {input: x.npy, target: x.npy}}, model: [batch_norm: {sync: false, momentum: 1}], loss: mse,"
      " optimizer: sgd, train: {batch: 4, steps: 1, shuffle: false, precision: fp32}}",
      {2, backend()});
  runs.write_array("x.npy", {4, 1}, {1, 3, 10, 14});
  ASSERT_TRUE(succeeded(runs.train("run")));
  const NamedTensors weights = read_trained(runs / "run").weights;
  EXPECT_FLOAT_EQ(weights.at("0.running_mean").values.at(0), 7);
  EXPECT_FLOAT_EQ(weights.at("0.running_var").values.at(0), (2 + 8) / 2.0F);
}

INSTANTIATE_TEST_SUITE_P(Layers, BatchNormOnRanks, every_device(), ByName{});

TEST(BatchNormRun, KeepsTheBestEpochsStatistics) {
  const Runs runs(kJob, {});
  // The weights stay, so each epoch has the same training loss, and the first remains the best.
  const Overrides still{"optimizer.sgd.lr=0", "train.shuffle=false", "train.early_stop={patience: 1, metric: loss}"};
  ASSERT_TRUE(succeeded(runs.train("two", still)));
  ASSERT_TRUE(succeeded(runs.train("one", still + Overrides{"train.epochs=1"})));
  EXPECT_EQ(read_safetensors(runs / "two/best.safetensors"), read_trained(runs / "one").weights);
  EXPECT_NE(read_trained(runs / "two").weights, read_trained(runs / "one").weights);
}

TEST(BatchNormRun, HasTheSameBitsWhenActivationsAreRecomputed) {
  const Runs runs(kJob);
  ASSERT_TRUE(succeeded(runs.train("stored")));
  ASSERT_TRUE(succeeded(runs.train("recomputed", {"train.recompute=true"})));
  EXPECT_TRUE(runs.are_identical("recomputed", "stored"));
}

// The names of the tasks on the communication lane, in order.
std::vector<std::string> communication_on(int ranks) {
  const Scratch folder;
  const Job job = load_job(folder.write("job.yaml", kJob));
  auto device = make_cpu_device(1);
  auto link = ranks > 1 ? make_emulated_communicator(*device, kEthernet, ranks) : nullptr;
  const Rank rank(lone_world(), std::move(device), std::move(link));
  Plan plan(rank, job);
  std::vector<std::string> names;
  for (const Task& task : plan.step().final_program().tasks()) {
    if (task.lane == Lane::communication && task.name.starts_with("All")) names.push_back(task.name);
  }
  return names;
}

TEST(BatchNormRun, LetsBucketsLeaveBetweenItsCollectivesAndHasNoneOnOneRank) {
  EXPECT_TRUE(communication_on(1).empty());
  const std::vector<std::string> names = communication_on(2);
  const auto is_of_a_norm = [](const std::string& name) {
    return name.starts_with("AllGather") || name == "AllReduce 32" || name == "AllReduce 16";
  };
  EXPECT_EQ(std::ranges::count_if(names, is_of_a_norm), 6);
  EXPECT_LT(std::ranges::find_if_not(names, is_of_a_norm), std::ranges::find(names, "AllReduce 16"));
}

using WeightDecay = BackendTest;

TEST_P(WeightDecay, MayLeaveOutNormsAndBiases) {
  Job job{.train = {.input = normal_array({8, 40}), .target = normal_array({8, 5})},
          .model = nn::sequential({nn::dense({.units = 7}), nn::batch_norm(), nn::dense({.units = 5})}),
          .loss = nn::mse(),
          .settings = {.batch = 8, .steps = 1}};
  for (const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adamw}) {
    const auto step_with = [&](float decay, int of_all) {
      job.optimizer = {.kind = kind, .lr = 0.1F, .weight_decay = decay, .decay_norms_and_biases = of_all};
      return train_on(backend(), job).weights;
    };
    const NamedTensors none = step_with(0, 1);
    const NamedTensors all = step_with(0.5F, 1);
    EXPECT_NE(all.at("1.weight"), none.at("1.weight"));
    for (const auto& [name, tensor] : step_with(0.5F, 0))
      EXPECT_TRUE(is_close(tensor.values, (tensor.shape.size() > 1 ? all : none).at(name).values, 1e-6)) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Runtime, WeightDecay, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
