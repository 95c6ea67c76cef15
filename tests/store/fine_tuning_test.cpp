// Frozen tensors, optimizer groups and the average of the weights, each against an answer that does not use them.
#include <array>
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

Trained train_from(const Backend& backend, Job job, const NamedTensors& start) {
  const Scratch folder;
  job.settings.init_file = folder / "start.safetensors";
  write_safetensors(job.settings.init_file, start);
  return train_on(backend, job);
}

Job classifier(const ColumnPtr& input, const std::vector<Layer>& layers) {
  return {.train = {.input = input, .target = class_array(input->examples(), 3)},
          .model = nn::sequential(layers),
          .loss = nn::softmax_cross_entropy(),
          .optimizer = {.lr = 1},
          .settings = {.batch = 12, .steps = 1}};
}

struct FrozenRow {
  std::string name;
  std::function<Job()> job;
  std::vector<Patterns> choices;
};

std::vector<FrozenRow> frozen_rows() {
  const Layer head = nn::dense({.units = 3});
  const auto tokens = [] { return random_array({12, 5}, Distribution::integers, 9, 1); };
  return {
      {"dense",
       [=] {
         const Layer hidden = nn::dense({.units = 16});
         return classifier(normal_array({12, 5}), {hidden, nn::relu(), hidden, nn::relu(), head});
       },
       {{"0.*"}, {"2.*"}, {"4.*"}, {"*.weight"}, {"*.bias"}}},
      {"convolutions",
       [=] {
         const Layer filter = nn::conv2d({.channels = 8, .kernel = 3, .padding = 1});
         return classifier(normal_array({12, 3, 8, 8}),
                           {filter, nn::relu(), nn::max_pool({.kernel = 2}), filter, nn::relu(), nn::flatten(), head});
       },
       {{"0.*"}, {"3.*"}, {"*.weight"}}},
      {"recurrent",
       [=] {
         return classifier(tokens(), {nn::embedding({9, 8}), nn::recurrent({.units = 8, .last_only = true}), head});
       },
       {{"0.*", "1.*"}, {"1.*"}, {"1.*_ih_l0"}}},
      {"tied_transformer",
       [=] {
         const Layer block = nn::residual({{nn::layer_norm(), nn::attention({.heads = 2, .causal = true})}});
         Job job = classifier(tokens(), {nn::embedding({9, 16}), nn::positions(5), block, nn::tied_dense({"0"})});
         job.train.target = random_array({12, 5}, Distribution::integers, 9, 2);
         return job;
       },
       {{"0.weight"}, {"[12].*"}}},
  };
}

using Freezing = TableTest<FrozenRow>;

// A first step's gradients do not depend on which of them are used.
TEST_P(Freezing, KeepsItsTensorsExactAndTheOthersGradientsAsTheyWere) {
  Job job = row().job();
  const NamedTensors start = initial_weights(job);
  const NamedTensors whole_step = change(start, train_on(backend(), job).weights);
  for (const Patterns& patterns : row().choices) {
    job.settings.freeze = patterns;
    const NamedTensors trained = train_on(backend(), job).weights;
    for (const auto& [name, step] : change(start, trained)) {
      SCOPED_TRACE(name + " with " + patterns.front() + " frozen");
      if (matches(patterns, name)) {
        EXPECT_EQ(trained.at(name), start.at(name));
      } else {
        EXPECT_TRUE(is_close(step.values, whole_step.at(name).values, backend().tolerance(1e-4, 3e-2), 1e-4));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(FineTuning, Freezing, testing::Combine(testing::ValuesIn(frozen_rows()), every_backend()),
                         ByName{});

// What a batch_norm does with its running statistics, from element-wise operations.
Layer norm_by_formula() {
  return {"formula", [](const Scope& scope, const Flow& flow) {
            const int channels = flow.values.cols();
            const Value weight = scope.parameter("weight", {channels}, Initializer::constant(1, channels));
            const Value bias = scope.parameter("bias", {channels}, Initializer::constant(0, channels));
            const Value mean = scope.statistic("running_mean", channels, 0);
            const Value scale = weight * rsqrt(scope.statistic("running_var", channels, 1) + 1e-5F);
            return flow.with(cast((flow.values - mean) * scale + bias, flow.values.type()));
          }};
}

using FineTuning = BackendTest;

TEST_P(FineTuning, AFrozenBatchNormUsesItsRunningStatisticsAndPassesGradientsOn) {
  const auto with = [](const Layer& norm) {
    const Layer filter = nn::conv2d({.channels = 8, .kernel = 3, .padding = 1, .bias = false});
    const Layer named = norm.named("norm");
    const Layer block = nn::residual({{filter, named}, {nn::conv2d({.channels = 8, .kernel = 1}), named}});
    Job job = classifier(normal_array({12, 3, 8, 8}), {filter, named, nn::relu(), nn::max_pool({.kernel = 2}), block,
                                                       nn::relu(), nn::global_avg_pool(), nn::dense({.units = 3})});
    job.optimizer.lr = 0.1F;
    job.settings.steps = 2;
    return job;
  };
  Job job = with(nn::batch_norm()), reference = with(norm_by_formula());
  NamedTensors start = initial_weights(reference);
  for (unsigned seed = 0; auto& [name, tensor] : start) {
    if (!matches({"*norm.*"}, name)) continue;
    const std::vector<float> noise = normal_array(tensor.shape, ++seed)->values(0, 8);
    for (size_t i = 0; i < noise.size(); ++i) tensor.values[i] += 0.5F * std::tanh(noise[i]);
  }
  for (const Patterns& patterns :
       {Patterns{"*norm.*"}, Patterns{"*norm.weight", "*norm.bias"}, Patterns{"*.running_*"}}) {
    SCOPED_TRACE(patterns.front());
    job.settings.freeze = reference.settings.freeze = patterns;
    const Trained got = train_from(backend(), job, start), wanted = train_from(backend(), reference, start);
    const double tolerance = backend().tolerance(1e-3, 5e-2);
    EXPECT_TRUE(is_close(got.metrics.at("loss"), wanted.metrics.at("loss"), tolerance));
    EXPECT_TRUE(is_close(change(start, got.weights), change(start, wanted.weights), tolerance));
    EXPECT_NE(got.weights.at("0.weight"), start.at("0.weight"));
    for (const char* name : {"norm.running_mean", "4.body.norm.running_var"})
      EXPECT_EQ(got.weights.at(name), start.at(name));
  }
}

TEST_P(FineTuning, ABatchNormWithATrainableBiasGoesOnMeasuring) {
  Job job = classifier(normal_array({12, 5}), {nn::dense({.units = 3}), nn::batch_norm()});
  const NamedTensors plain = train_on(backend(), job).weights;
  job.settings.freeze = {"*.weight"};
  EXPECT_EQ(train_on(backend(), job).weights.at("1.running_mean"), plain.at("1.running_mean"));
}

// y = w1 (w0 x + b0) + b1 for x = 1, which is to become 2. Four numbers are few enough to follow by hand.
using Four = std::array<double, 4>;
constexpr std::array kFourNames{"0.weight", "0.bias", "1.weight", "1.bias"};
constexpr Four kFourStart{0.5, -0.25, 0.75, 0.125};

Job two_units(const std::vector<float>& targets) {
  const int64_t count = std::ssize(targets);
  return {.train = {array_in_memory({count, 1}, std::vector<float>(count, 1)), array_in_memory({count}, targets)},
          .valid = {array_in_memory({1, 1}, {1}), array_in_memory({1}, {2})},
          .model = nn::sequential({nn::dense({.units = 1}), nn::dense({.units = 1})}),
          .loss = nn::mse(),
          .settings = {.batch = 1, .epochs = 1, .shuffle = false}};
}

double error_of(const Four& w) { return w[2] * (w[0] + w[1]) + w[3] - 2; }

Four gradient_of(const Four& w) {
  const double dy = 2 * error_of(w);
  return {dy * w[2], dy * w[2], dy * (w[0] + w[1]), dy};
}

NamedTensors as_tensors(const Four& values) {
  NamedTensors tensors;
  for (size_t i = 0; i < 4; ++i)
    tensors[kFourNames[i]] = {Shape(i % 2 == 0 ? 2 : 1, 1), {static_cast<float>(values[i])}};
  return tensors;
}

TEST_P(FineTuning, EachGroupHasItsRatesUnderTheSchedule) {
  constexpr int kSteps = 5;
  struct Case {
    float lr;
    int decays_biases;
    Four rates, decays;
  };
  for (const Case& given : {Case{0.01F, 1, {0.05, 0.01, 0.1, 0.1}, {0.3, 0.7, 0.5, 0.5}},
                            Case{0, 0, {0.05, 0, 0.1, 0.1}, {0.3, 0, 0.5, 0}}}) {
    Job job = two_units(std::vector<float>(kSteps, 2));
    job.optimizer = {
        .lr = given.lr, .weight_decay = 0.3F, .momentum = 0.5F, .decay_norms_and_biases = given.decays_biases};
    job.optimizer_groups = {{{"1.*"}, 0.1F, 0.5F}, {{"*.weight"}, 0.05F}, {.match = {"*.bias"}, .weight_decay = 0.7F}};
    job.schedule.kind = ScheduleKind::linear;
    Four weights = kFourStart, momentum{};
    for (int step = 0; step < kSteps; ++step) {
      const Four gradient = gradient_of(weights);
      for (size_t i = 0; i < 4; ++i) {
        momentum[i] = 0.5 * momentum[i] + gradient[i] + given.decays[i] * weights[i];
        weights[i] -= given.rates[i] * (1 - 1.0 * step / kSteps) * momentum[i];
      }
    }
    EXPECT_TRUE(is_close(train_from(backend(), job, as_tensors(kFourStart)).weights, as_tensors(weights),
                         backend().tolerance(1e-5, 2e-2), 0.1));
  }
}

TEST_P(FineTuning, TheAverageIsWhatIsValidatedAndKeptAndLeavesOutSkippedSteps) {
  constexpr float kOverflows = 1e30F;
  const std::vector<float> targets{kOverflows, 2, 2, kOverflows, 2, 2};
  Job job = two_units(targets);
  job.optimizer.lr = 0.05F;
  job.settings.ema = 0.75F;
  const Trained trained = train_from(backend(), job, as_tensors(kFourStart));

  Four weights = kFourStart, average{};
  double last_loss = 0;
  for (int update = 0; update < 4; ++update) {
    last_loss = std::pow(error_of(weights), 2);
    const Four gradient = gradient_of(weights);
    for (size_t i = 0; i < 4; ++i) {
      weights[i] -= 0.05 * gradient[i];
      average[i] = update == 0 ? weights[i] : 0.75 * average[i] + 0.25 * weights[i];
    }
  }
  const double tolerance = backend().tolerance(1e-5, 2e-2);
  EXPECT_TRUE(is_close(trained.weights, as_tensors(average), tolerance, 0.1));
  EXPECT_NEAR(trained.metrics.at("valid_loss").at(0), std::pow(error_of(average), 2), tolerance);
  EXPECT_NEAR(trained.metrics.at("loss").back(), last_loss, tolerance);
}

INSTANTIATE_TEST_SUITE_P(Store, FineTuning, every_backend(), ByName{});

TEST(FineTuningJob, ThatCannotBeMeantIsRefused) {
  const auto refusal = [](const std::function<void(Job&)>& edit) {
    Job job = two_units({2});
    edit(job);
    return refusal_of([&] { plan_for(make_cpu_device(1), job); });
  };
  EXPECT_TRUE(contains(refusal([](Job& job) {
                         job.settings.freeze = {"0.*", "7.*"};
                       }),
                       "train.freeze: '7.*' matches no tensor; the model has '0.weight', '0.bias'"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.settings.freeze = {"1"}; }), "write '1.*'"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.settings.freeze = {"*"}; }), "nothing to train"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.settings.fresh = {"head.*"}; }), "train.fresh: 'head.*' matches no"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.settings.fresh = {"1.*"}; }), "name those in train.init"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.optimizer_groups = {{{"0.*"}}, {{"2.*"}}}; }), "groups.1.match"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.optimizer_groups = {{{"*"}}, {{"1.*"}}}; }), "groups.1 has no eff"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.optimizer_groups.assign(128, {{"0.*"}}); }), "limit of 127"));
  EXPECT_TRUE(contains(refusal([](Job& job) { job.settings.ema = 1; }), "train.ema must be"));
}

}  // namespace
}  // namespace lockstep::test
