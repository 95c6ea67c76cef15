// What the device does for pixel classes, ignored classes and standardised targets, against sums worked out here.
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

class Targets : public BackendTest {};

// Adds a bias that starts at 0 to each channel.
Layer biased(int channels) {
  return {"biased", [channels](const Scope& scope, const Flow& flow) {
            return flow.with(flow.values + scope.parameter("bias", {channels}, Initializer::uniform(0)));
          }};
}

TEST_P(Targets, PixelsAreClassifiedOverChannelsUnlessIgnored) {
  // Two channels of three pixels. The first channel leads by 1, 0 and 2.
  const DataSet set{.input = array_in_memory({1, 2, 1, 3}, {1, 0, 2, 0, 0, 0}),
                    .target = array_in_memory({1, 1, 3}, {0, -100, 1})};
  const Trained trained = train_on(backend(), {.train = set,
                                               .valid = set,
                                               .model = biased(2),
                                               .loss = nn::softmax_cross_entropy(),
                                               .optimizer = {.lr = 1},
                                               .settings = {.batch = 1, .steps = 1}});
  const float first = 1 / (1 + std::exp(-1.0F));
  const float last = 1 / (1 + std::exp(-2.0F));
  const float slope = (first - 1 + last) / 2;
  const double tolerance = backend().tolerance(1e-6, 1e-2);
  EXPECT_TRUE(is_close(trained.metrics.at("loss"), {-std::log(first * (1 - last)) / 2}, tolerance));
  EXPECT_TRUE(is_close(trained.weights.at("bias").values, {-slope, slope}, tolerance));
  EXPECT_EQ(trained.metrics.at("valid_accuracy"), std::vector{0.5F});
}

TEST_P(Targets, ADenseStackLearnsTheSameWithoutItsIgnoredExamples) {
  const std::vector<float> inputs{1, -2, 0.5F, 1, -1, 0.25F, 2, 2};
  const auto train = [&](int examples) {
    const std::vector<float> classes{1, 0, 2, -100};
    return train_on(backend(),
                    {.train = {array_in_memory({examples, 2}, {inputs.begin(), inputs.begin() + 2L * examples}),
                               array_in_memory({examples}, {classes.begin(), classes.begin() + examples})},
                     .model = nn::sequential({nn::dense({.units = 16}), nn::relu(), nn::dense({.units = 3})}),
                     .loss = nn::softmax_cross_entropy(),
                     .optimizer = {.lr = 0.5F},
                     .settings = {.batch = 4, .steps = 3, .shuffle = false}});
  };
  EXPECT_TRUE(is_close(train(4).weights, train(3).weights, backend().tolerance(1e-6, 1e-2)));
}

TEST_P(Targets, ARegressionLearnsInStandardUnitsAndReportsInItsOwn) {
  Job job{.train = {array_in_memory({2, 2}, {0, 0, 2, 2}), array_in_memory({2, 2}, {7000, 3, 1000, 5})},
          .model = biased(2),
          .loss = nn::mse(),
          .optimizer = {.lr = 0},
          .settings = {.batch = 2, .steps = 1}};
  const DataSet raw = job.valid = job.train;
  prepare_data(job, {.standardize = true});
  // The inputs become -1 and 1, which is the first target turned around and the second exactly.
  const Trained trained = train_on(backend(), job);
  for (const char* key : {"loss", "valid_loss"})
    EXPECT_TRUE(is_close(trained.metrics.at(key), {6000 * 6000 / 2.0F}, 1e-6));
  EXPECT_EQ(trained.metrics.at("valid_scaled_loss"), std::vector{2.0F});
  EXPECT_EQ(predict_on(backend(), job, trained.weights, {raw.input}), (std::vector<float>{1000, 3, 7000, 5}));
}

INSTANTIATE_TEST_SUITE_P(Runtime, Targets, every_backend(), ByName{});

}  // namespace
}  // namespace lockstep::test
