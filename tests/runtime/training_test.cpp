#include "tests/support/training.hpp"

#include <cmath>
#include <cstring>
#include <numbers>

#include "kernels/system/host_memory.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/process.hpp"

namespace lockstep::test {
namespace {

constexpr int kSteps = 12, kStepsPerEpoch = 2;

struct ScheduleRow {
  std::string name;
  Schedule schedule;
  std::function<double(int)> multiplier;  // of the step, counted from 0
};

double half_cosine(double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; }
int epoch_of(int step) { return step / kStepsPerEpoch + 1; }

std::vector<ScheduleRow> schedules() {
  using enum ScheduleKind;
  return {
      {"constant", {.kind = constant}, [](int) { return 1.0; }},
      {"constant_warmup", {.kind = constant, .warmup = 4}, [](int t) { return std::min((t + 1) / 4.0, 1.0); }},
      {"cosine", {.kind = cosine}, [](int t) { return half_cosine(t / 12.0); }},
      {"cosine_warmup",
       {.kind = cosine, .warmup = 4},
       [](int t) { return t < 4 ? (t + 1) / 4.0 : half_cosine((t - 4) / 8.0); }},
      {"linear", {.kind = ScheduleKind::linear}, [](int t) { return 1 - t / 12.0; }},
      {"linear_warmup",
       {.kind = ScheduleKind::linear, .warmup = 3},
       [](int t) { return t < 3 ? (t + 1) / 3.0 : 1 - (t - 3) / 9.0; }},
      {"exponential",
       {.kind = exponential, .factor = 0.5F, .after_epoch = 2},
       [](int t) { return std::pow(0.5, std::max(epoch_of(t) - 2, 0)); }},
      {"cosine_floor", {.kind = cosine, .min_factor = 0.1F}, [](int t) { return 0.1 + 0.9 * half_cosine(t / 12.0); }},
      {"linear_floor",
       {.kind = ScheduleKind::linear, .warmup = 3, .min_factor = 0.5F},
       [](int t) { return t < 3 ? (t + 1) / 3.0 : 1 - (t - 3) / 18.0; }},
      {"exponential_floor",
       {.kind = exponential, .factor = 0.5F, .min_factor = 0.2F},
       [](int t) { return std::max(std::pow(0.5, epoch_of(t) - 1), 0.2); }},
      {"wsd_share", {.kind = wsd, .decay = 0.25F}, [](int t) { return std::min((12 - t) / 3.0, 1.0); }},
      {"wsd_steps",
       {.kind = wsd, .warmup = 2, .min_factor = 0.5F, .decay = 4},
       [](int t) {
         return std::min({(t + 1) / 2.0, 1.0, 0.5 + (12 - t) / 8.0});
       }},
      {"plateau_floor",
       {.kind = plateau, .factor = 0.5F, .patience = 1, .min_factor = 0.4F},
       [](int t) { return epoch_of(t) > 5   ? 0.4
                          : epoch_of(t) > 3 ? 0.5
                                            : 1; }},
      // The validation loss never improves on the first epoch's, so cuts follow epochs 3 and 5.
      {"plateau",
       {.kind = plateau, .factor = 0.5F, .patience = 1},
       [](int t) { return std::pow(0.5, (epoch_of(t) > 3 ? 1 : 0) + (epoch_of(t) > 5 ? 1 : 0)); }},
  };
}

using LearningRate = TableTest<ScheduleRow>;

TEST_P(LearningRate, FollowsItsClosedFormInTheLogAndInTheWeights) {
  constexpr float kRate = 0.05F;
  // With inputs of 0 the loss is (bias - 1)^2, so a step shrinks the bias's distance from 1 by 1 - 2 lr.
  const DataSet set{.input = array_in_memory({2, 1}, {0, 0}), .target = array_in_memory({2}, {1, 1})};
  const Trained trained =
      train_on(backend(), {.train = set,
                           .valid = {.input = set.input, .target = array_in_memory({2}, {0, 0})},
                           .model = nn::dense({.units = 1}),
                           .loss = nn::mse(),
                           .optimizer = {.lr = kRate},
                           .schedule = row().schedule,
                           .settings = {.batch = 1, .steps = kSteps, .init = Initializer::uniform(0)}});
  double distance = 1;
  for (int step = 0; step < kSteps; ++step) {
    const double rate = kRate * row().multiplier(step);
    EXPECT_NEAR(trained.metrics.at("lr").at(step), rate, 1e-5 * rate) << "step " << step;
    distance *= 1 - 2 * rate;
  }
  EXPECT_NEAR(trained.weights.at("bias").values.at(0), 1 - distance, 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Runtime, LearningRate, testing::Combine(testing::ValuesIn(schedules()), every_device()),
                         ByName{});

Job classifier() {
  const DataSet set{.input = normal_array({45, 6}), .target = class_array(45, 3)};
  return {.train = set,
          .valid = set,
          .model = nn::sequential({nn::dense({.units = 12}), nn::activation(Activation::tanh), nn::dropout(0.25F),
                                   nn::dense({.units = 3})}),
          .loss = nn::softmax_cross_entropy(),
          .optimizer = {.lr = 0.2F, .momentum = 0.5F},
          .settings = {.batch = 20, .epochs = 3}};
}

std::vector<float> joined(const NamedTensors& tensors, float scale = 1) {
  std::vector<float> all;
  for (const auto& entry : tensors) {
    for (const float value : entry.second.values) all.push_back(scale * value);
  }
  return all;
}

using Training = BackendTest;

TEST_P(Training, ClippingShortensOnlyALongGradientAndKeepsItsDirection) {
  Job job = classifier();
  job.optimizer = {.lr = 1};
  job.settings = {.batch = 20, .steps = 1};
  const NamedTensors start = initial_weights(job);
  const Trained unclipped = train_on(backend(), job);
  const NamedTensors full_step = change(start, unclipped.weights);
  const auto length = static_cast<float>(norm(joined(full_step)));
  EXPECT_NEAR(unclipped.metrics.at("gradient_norm").at(0), length, 1e-5 * length);

  job.settings.clip_norm = length / 4;
  EXPECT_TRUE(is_close(joined(change(start, train_on(backend(), job).weights)), joined(full_step, 0.25F), 1e-4));
  job.settings.clip_norm = length * 2;
  EXPECT_EQ(train_on(backend(), job).weights, unclipped.weights);
}

TEST_P(Training, MicroBatchesEqualOneBatch) {
  Job job = classifier();
  const NamedTensors start = initial_weights(job);
  const Trained whole = train_on(backend(), job);
  job.settings.micro_batch = 7;
  const Trained pieces = train_on(backend(), job);
  const double tolerance = backend().tolerance(1e-5, 2e-2);
  EXPECT_TRUE(is_close(change(start, pieces.weights), change(start, whole.weights), tolerance));
  for (const char* key : {"loss", "valid_loss"})
    EXPECT_TRUE(is_close(pieces.metrics.at(key), whole.metrics.at(key), tolerance)) << key;
}

// Gradients that accumulate over micro-batches lend nothing, which gives the comparison.
TEST_P(Training, LargeGradientsLendTheirMemoryUntilTheyAreWritten) {
  Job job{.train = {.input = random_array({40, 6}, Distribution::integers, 900, 1), .target = normal_array({40, 3})},
          .model = nn::sequential(
              {nn::embedding({900, 301}), nn::recurrent({.units = 301, .last_only = true}), nn::dense({.units = 3})}),
          .loss = nn::mse(),
          .optimizer = {.lr = 1},
          .settings = {.batch = 20, .epochs = 1}};
  Plan plan(backend().rank(), job);
  const auto& tasks = plan.step().final_program().tasks();
  const auto projection = std::ranges::find_if(tasks, [](const Task& task) { return task.name.starts_with("Matmul"); });
  ASSERT_NE(projection, tasks.end());
  EXPECT_NE(projection->writes[0].region, plan.replica().arena);

  const NamedTensors start = initial_weights(job);
  const Trained lending = train_on(backend(), job);
  job.settings.micro_batch = 10;
  EXPECT_TRUE(is_close(change(start, lending.weights), change(start, train_on(backend(), job).weights),
                       backend().tolerance(1e-3, 2e-2)));
}

TEST_P(Training, StreamedDataGivesTheSameBitsAsResidentData) {
  Job job = classifier();
  const Trained resident = train_on(backend(), job);
  job.settings.stream_data = true;
  const Trained streamed = train_on(backend(), job);
  EXPECT_EQ(streamed.weights, resident.weights);
  EXPECT_EQ(streamed.metrics, resident.metrics);
}

TEST_P(Training, AccuracyIsThatOfThePredictions) {
  const Job job = classifier();
  const Trained trained = train_on(backend(), job);
  const std::vector<float> logits = predict_on(backend(), job, trained.weights, job.valid);
  const std::vector<float> classes = job.valid.target->values(0, job.valid.examples());
  ASSERT_EQ(logits.size(), 3 * classes.size());
  double right = 0;
  auto row = logits.begin();
  for (const float label : classes) {
    right += std::max_element(row, row + 3) - row == static_cast<int>(label) ? 1 : 0;
    row += 3;
  }
  EXPECT_NEAR(trained.metrics.at("valid_accuracy").back(), right / job.valid.examples(), 1e-6);
}

INSTANTIATE_TEST_SUITE_P(Runtime, Training, every_backend(), ByName{});

TEST(Seed, DecidesTheInitialWeightsAndTheOrder) {
  Job job = classifier();
  job.model = nn::dense({.units = 3});
  Job reseeded = job;
  reseeded.settings.seed = 1;
  EXPECT_EQ(initial_weights(job), initial_weights(job));
  EXPECT_NE(initial_weights(job), initial_weights(reseeded));
  job.settings.init = reseeded.settings.init = Initializer::uniform(0);
  EXPECT_NE(train_on(kCpu, job).weights, train_on(kCpu, reseeded).weights);
  job.settings.shuffle = reseeded.settings.shuffle = false;
  EXPECT_EQ(train_on(kCpu, job).weights, train_on(kCpu, reseeded).weights);
}

TEST(GpuMemory, AJobThatDoesNotFitIsRefusedAndMicroBatchesMakeItFit) {
  Job job{.train = {.input = normal_array({4096, 2}), .target = class_array(4096, 3)},
          .model = nn::sequential({nn::dense({.units = 4096}), nn::relu(), nn::dense({.units = 3})}),
          .loss = nn::softmax_cross_entropy(),
          .settings = {.batch = 4096, .epochs = 1}};
  const auto plan = [&] { plan_for(std::make_unique<FakeGpu>(size_t{16} << 20U), job); };
  const std::string message = refusal_of(plan);
  for (const char* part : {"too little GPU memory", "16.0 MiB free", "train.micro_batch"})
    EXPECT_TRUE(contains(message, part));
  job.settings.micro_batch = 64;
  EXPECT_EQ(refusal_of(plan), "accepted");
}

TEST(HostMemory, IsDividedBetweenCpuRanks) {
  const Scratch folder;
  folder.write("job.yaml", R"(
data: {train: {input: {random: normal, shape: [4000000, 1]}, target: {random: normal, shape: [4000000, 1]}}}
model: [repeat: {times: 600, body: [dense: {units: 500}, tanh]}, dense: {units: 1}]
loss: mse
optimizer: adam
train: {batch: 4000000, epochs: 1}
)");
  const Outcome outcome = run_lockstep(folder, {"check", "job.yaml"}, {.ranks = 2});
  ASSERT_TRUE(failed_once(outcome, 2, {"too little host memory", "GiB free for each"}));
  // Under a cgroup's limit, what is free changes with other programs.
  const double half = static_cast<double>(free_host_bytes()) / 2 / (1 << 30);
  EXPECT_NEAR(std::stod(outcome.err.substr(outcome.err.find("CPU has ") + std::strlen("CPU has "))), half, half / 4);
}

}  // namespace
}  // namespace lockstep::test
