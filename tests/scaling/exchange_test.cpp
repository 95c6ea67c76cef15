// Each way in which gradients travel gives what one rank does. A run's trace shows that the way was taken.
#include "runtime/train/step/plan.hpp"
#include "tests/recovery/runs.hpp"
#include "tests/support/fake_gpu.hpp"

namespace lockstep::test {
namespace {

// The last batch leaves most ranks an empty share. No rank count here divides the weights.
constexpr const char* kTokenJob = R"(
data:
  train: {input: {random: integers, below: 600, shape: [37, 3]}, target: {random: integers, below: 600, shape: [37, 3]},
          length: {random: integers, below: 4, shape: [37]}}
model: [embedding: {vocab: 600, units: 12}, dense: {units: 700}, tanh, dense: {units: 12}, tanh,
        dense: {units: 600}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.5, momentum: 0.5}}
train: {batch: 18, epochs: 2, log_every: 1}
)";

const Overrides kLate{"train.bucket_mb=0.002", "train.link={latency_us: 0, gb_per_s: 0.5}"};
const Overrides kSharded{"train.shard_optimizer=true", "train.bucket_mb=0.002"};

const Overrides kTuned{"train.freeze=[3.weight, 1.bias]", "train.ema=0.5",
                       "optimizer.sgd.groups=[{match: 0.*, lr: 2}, {match: '*.bias', weight_decay: 0.1}]"};

struct Way {
  std::string name;
  Overrides overrides;
  std::vector<std::string> present, absent{};  // among the traced tasks
  int ranks = 3;
  double tolerance = 1e-4;
};

// Returns the trace.
std::string train_traced(const Runs& runs, const Overrides& overrides) {
  EXPECT_TRUE(
      succeeded(run_program(runs, runs.words("run", overrides) + Overrides{"--trace", "trace.json"}, runs.launch)));
  return runs.read("trace.json");
}

using Ways = TableTest<Way>;

TEST_P(Ways, GiveWhatOneRankDoes) {
  const Runs runs(kTokenJob, {backend().is_gpu() ? 2 : row().ranks, backend()});
  const std::string trace = train_traced(runs, row().overrides);
  for (const std::string& name : row().present) EXPECT_GT(occurrences(trace, name), 0) << name;
  for (const std::string& name : row().absent) EXPECT_EQ(occurrences(trace, name), 0) << name;

  const Job job = load_job(runs / "job.yaml", row().overrides);
  const NamedTensors start = initial_weights(job);
  const Trained alone = train_on(backend(), job);
  const Trained together = read_trained(runs / "run");
  const double tolerance = backend().tolerance(row().tolerance, 3e-2);
  EXPECT_TRUE(is_close(change(start, together.weights), change(start, alone.weights), tolerance));
  for (const char* key : {"loss", "gradient_norm"})
    EXPECT_TRUE(is_close(together.metrics.at(key), alone.metrics.at(key), tolerance)) << key;
}

const Way kRowsAndLate{"touched_rows_and_late_buckets", kLate, {"AllGather", "RecordNorm"}};
const Way kShards{"sharded", kSharded + Overrides{"train.clip_norm=0.1"}, {"ReduceScatter", "AllGather"}};
const Way kNarrowShards{
    "sharded_narrow", kSharded + Overrides{"train.bf16_gradients=true"}, {"ReduceScatter", " bf16"}, {}, 3, 1e-2};
const Way kTunedRows{"fine_tuned", kLate + kTuned, {"AllGather", "RecordNorm", "AverageWeights"}};
const Way kTunedShards{
    "fine_tuned_shards",
    kSharded + kTuned + Overrides{"train.micro_batch=2", "train.clip_norm=0.1", "train.bf16_gradients=true"},
    {"ReduceScatter", " bf16", "AverageWeights"},
    {},
    3,
    1e-2};
const std::vector<Way> kWays{
    kTunedRows,
    kTunedShards,
    kRowsAndLate,
    kShards,
    kNarrowShards,
    {"micro_batches", kLate + Overrides{"train.micro_batch=2"}, {"RecordNorm"}, {"AllGather"}},
    {"clipped", kLate + Overrides{"train.clip_norm=0.1"}, {"AllGather"}, {"RecordNorm"}},
    {"narrow", kLate + Overrides{"train.bf16_gradients=true"}, {" bf16", "RecordNorm"}, {}, 3, 1e-2},
    {"sixteen_ranks", {}, {"rank 15 on"}, {}, 16},
    {"sixteen_shards", kSharded + Overrides{"train.micro_batch=1"}, {"ReduceScatter", "rank 15 on"}, {}, 16},
};

INSTANTIATE_TEST_SUITE_P(Exchange, Ways, testing::Combine(testing::ValuesIn(kWays), testing::Values(kCpu)), ByName{});
INSTANTIATE_TEST_SUITE_P(ExchangeElsewhere, Ways,
                         testing::Values(std::tuple(kRowsAndLate, kCpuBf16), std::tuple(kShards, kCpuBf16),
                                         std::tuple(kRowsAndLate, kGpuBf16), std::tuple(kShards, kGpu),
                                         std::tuple(kNarrowShards, kGpuBf16), std::tuple(kTunedShards, kCpuBf16),
                                         std::tuple(kTunedRows, kGpu), std::tuple(kTunedShards, kGpuBf16)),
                         ByName{});

TEST(Exchange, ASmallModelWithMicroBatchesTakesOneCollectivePerStep) {
  const std::string trace = train_traced(Runs(), {"train.micro_batch=2", "train.stream_data=true"});
  const int steps = occurrences(trace, "\"step ");
  EXPECT_EQ(steps, 2 * Trace::kRecordedSteps);
  EXPECT_EQ(occurrences(trace, "\"AllReduce"), steps);
  EXPECT_EQ(occurrences(trace, "\"Deal\""), 2 * steps);
  EXPECT_GT(occurrences(trace, "read a batch"), 0);
}

// One example of the last rank has a huge feature that meets zero weights. Only the first layer's gradient overflows.
TEST(Exchange, AnOverflowOnOneRankInTheLastBucketLeavesAllWeightsAlone) {
  const Runs runs(R"(
data: {train: {input: x.npy, target: y.npy}}
model: [dense: {units: 64}, tanh, dense: {units: 64}, tanh, dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {adam: {lr: 0.1}}
train: {batch: 8, steps: 3, log_every: 1, shuffle: false}
)");
  NamedTensors start = initial_weights(load_job(runs / "job.yaml"));
  std::vector<float> inputs = read_array(runs / "x.npy").values;
  for (std::vector<float>* matrix : {&inputs, &start.at("0.weight").values}) {
    for (size_t at = 0; at < matrix->size(); at += 6) (*matrix)[at] = 0;
  }
  inputs[15 * 6] = 1e30F;
  runs.write_array("x.npy", {37, 6}, inputs);
  write_safetensors(runs / "start.safetensors", start);
  const Overrides init{"train.init=start.safetensors"};
  const Trained alone = train_on(kCpu, load_job(runs / "job.yaml", init));
  for (const auto& [way, task] : {std::pair{kLate, "RecordNorm"}, {kSharded, "ReduceScatter"}}) {
    std::filesystem::remove_all(runs / "run");
    EXPECT_TRUE(contains(train_traced(runs, way + init), task));
    const Trained together = read_trained(runs / "run");
    EXPECT_FALSE(std::isfinite(together.metrics.at("gradient_norm").at(1)));
    EXPECT_TRUE(is_close(change(start, together.weights), change(start, alone.weights), 1e-3));
  }
}

TEST(Exchange, ResumesBitForBitWithShardsAndWithLateBuckets) {
  for (const Overrides& way : {kSharded, kLate, kSharded + kTuned}) {
    const Runs runs(kTokenJob, {.ranks = 3});
    const Overrides overrides = way + Overrides{"train.checkpoint_every=4"};
    ASSERT_TRUE(succeeded(runs.train("whole", overrides)));
    runs.copy_unfinished("whole", "resumed", 1);
    EXPECT_TRUE(contains(runs.train("resumed", overrides).out, "Resuming from the checkpoint of step 4"));
    EXPECT_TRUE(runs.are_identical("whole", "resumed"));
  }
}

TEST(Exchange, ShardedStateFrozenWeightsAndTheAverageLoadOnAnyNumberOfRanks) {
  Runs runs;
  const Overrides tuned{"train.freeze=0.bias", "train.ema=0.8"};
  const Trained alone = train_on(kCpu, load_job(runs / "job.yaml", tuned + Overrides{"train.steps=12"}));
  for (int steps = 0; const int ranks : {3, 2, 1, 4}) {
    runs.launch.ranks = ranks;
    const Outcome outcome = runs.train("run", kSharded + tuned + Overrides{fmt::format("train.steps={}", steps += 3)});
    ASSERT_TRUE(succeeded(outcome));
    EXPECT_EQ(occurrences(outcome.out, "Resuming"), steps > 3 ? 1 : 0);
  }
  EXPECT_TRUE(is_close(read_trained(runs / "run").weights, alone.weights, 1e-4));
}

// The names of a step's tasks, as planned for one of `ranks` H100s.
std::string planned_for_gpus(const Job& job, int ranks) {
  auto gpu = std::make_unique<FakeGpu>(size_t{1} << 36U);
  gpu->traits = {90, 132};
  auto link = make_emulated_communicator(*gpu, kNvLink, ranks);
  const Rank rank(lone_world(), std::move(gpu), std::move(link));
  Plan plan(rank, job);
  std::string names;
  for (const Task& task : plan.step().final_program().tasks()) names += task.name + "\n";
  return names;
}

TEST(Exchange, IsPlannedForGpusByTheModelsSize) {
  const auto benchmark = [](const std::string& name) {
    return planned_for_gpus(load_job("benchmarks/jobs/" + name + ".yaml"), 8);
  };
  EXPECT_EQ(occurrences(benchmark("mlp-events"), "AllReduce"), 1);
  EXPECT_EQ(occurrences(benchmark("lstm-text"), "AllReduce"), 2);
  const std::string wide = benchmark("mlp-wide");
  EXPECT_EQ(occurrences(wide, "AllReduce"), 5) << wide;
  EXPECT_EQ(occurrences(wide, "UpdateWeights"), 3) << wide;
  const Runs runs(kTokenJob);
  const std::string tokens = planned_for_gpus(load_job(runs / "job.yaml", kLate), 2);
  for (const std::string& name : kRowsAndLate.present) EXPECT_TRUE(contains(tokens, name));
}

TEST(Exchange, ATableThatIsUsedTwiceTravelsWhole) {
  const Runs runs(kTokenJob);
  Job job = load_job(runs / "job.yaml");
  job.model.forward = [](const Scope& scope, const Flow& tokens) {
    const auto look_up = [&] { return scope.apply(nn::embedding({600, 12}), "table", tokens).values; };
    return scope.apply(nn::dense({.units = 600}), "head", tokens.with(look_up() * look_up()));
  };
  const std::string tasks = planned_for_gpus(job, 2);
  EXPECT_EQ(occurrences(tasks, "SumByToken"), 2);
  EXPECT_EQ(occurrences(tasks, "AllGather"), 0);
}

TEST(Exchange, ShardedStateFallsWithTheNumberOfRanks) {
  const Runs runs(kTokenJob);
  const Job job = load_job(runs / "job.yaml", kSharded);
  const auto bytes_on = [&](int ranks) {
    Rank rank(lone_world(), make_cpu_device(1), nullptr);
    if (ranks > 1) rank.communicator = make_emulated_communicator(*rank.device, kEthernet, ranks);
    Plan plan(rank, job);
    return std::pair<double, double>(plan.step().exchange().optimizer_bytes(), plan.device_bytes());
  };
  const auto [state, memory] = bytes_on(1);
  for (const int ranks : {2, 3, 16}) {
    const auto [own_state, own_memory] = bytes_on(ranks);
    EXPECT_NEAR(own_state, state / ranks, sizeof(float) * kPack * ranks);
    EXPECT_NEAR(memory - own_memory, state - own_state, 0.01 * state);
  }
}

}  // namespace
}  // namespace lockstep::test
