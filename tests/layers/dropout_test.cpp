#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

constexpr int kExamples = 64, kFeatures = 500;
constexpr float kRate = 0.3F;

using Mask = std::vector<bool>;

Value dropped(Probe& probe) { return probe.apply(nn::dropout(kRate), Shape{kExamples, kFeatures}); }

// The probe's inputs are never 0.
Mask kept(const std::vector<float>& values) { return {values.begin(), values.end()}; }

testing::AssertionResult is_binomial(int64_t hits, size_t trials, double chance) {
  const double mean = chance * static_cast<double>(trials);
  if (std::abs(static_cast<double>(hits) - mean) < 4.5 * std::sqrt(mean * (1 - chance)))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << hits << " of " << trials << ", where about " << mean << " are expected";
}

// Whether `first` differs from `second`, read `shift` elements further on, as often as chance has it.
testing::AssertionResult are_independent(const Mask& first, const Mask& second, size_t shift = 0) {
  int64_t differences = 0;
  for (size_t i = 0; i + shift < first.size(); ++i) differences += first[i] != second[i + shift] ? 1 : 0;
  return is_binomial(differences, first.size() - shift, 2 * kRate * (1 - kRate));
}

using Dropout = BackendTest;

TEST_P(Dropout, DropsItsRateAndScalesTheRestInBothDirections) {
  Probe probe(backend(), dropped);
  const Reading reading = probe.run();
  const Mask mask = kept(reading.output);
  EXPECT_TRUE(is_binomial(std::ranges::count(mask, false), mask.size(), kRate));

  const auto masked = [&](std::vector<float> values) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = mask[i] ? values[i] / (1 - kRate) : 0;
    return values;
  };
  const std::vector<float>& gradient = reading.gradients.at("input0").values;
  const double tolerance = backend().tolerance(1e-6, 1e-2);
  EXPECT_TRUE(is_close(reading.output, masked(probe.point().at("input0").values), tolerance));
  EXPECT_TRUE(is_close(gradient, masked(probe.projection()), tolerance));
  EXPECT_EQ(kept(gradient), mask);
}

TEST_P(Dropout, MaskFollowsFromSeedStepExampleAndFeature) {
  const auto mask_for = [](const ProbeOptions& options) {
    return kept(Probe(backend(), dropped, options).run().output);
  };
  const Mask mask = mask_for({});
  EXPECT_EQ(mask, mask_for({}));
  EXPECT_TRUE(are_independent(mask, mask_for({.step = 1})));
  EXPECT_TRUE(are_independent(mask, mask_for({.seed = 1})));
  for (const size_t shift : {1, 4, 8, kFeatures}) EXPECT_TRUE(are_independent(mask, mask, shift)) << shift;
}

TEST_P(Dropout, TwoLayersDrawDifferentMasks) {
  Probe probe(backend(), [](Probe& inner) { return inner.apply(nn::dropout(kRate), Flow{dropped(inner)}); });
  const Mask mask = kept(probe.run().output);
  EXPECT_TRUE(is_binomial(std::ranges::count(mask, true), mask.size(), (1 - kRate) * (1 - kRate)));
}

TEST_P(Dropout, ChangesEachTrainingStepButIsOffInEvaluation) {
  const DataSet set{.input = normal_array({16, 8}), .target = normal_array({16, 8}, 2)};
  const Layer dense = nn::dense({.units = 8}).named("dense");
  Job job{.train = set,
          .valid = set,
          .model = nn::sequential({nn::dropout(0.5F), dense}),
          .loss = nn::mse(),
          .optimizer = {.lr = 0},
          .settings = {.batch = 16, .epochs = 2, .shuffle = false}};
  const Trained with = train_on(backend(), job);
  const std::vector<float> outputs = predict_on(backend(), job, with.weights, set);
  job.model = nn::sequential({dense});
  const Trained without = train_on(backend(), job);

  EXPECT_EQ(without.metrics.at("loss").at(0), without.metrics.at("loss").at(1));
  EXPECT_NE(with.metrics.at("loss").at(0), with.metrics.at("loss").at(1));
  EXPECT_EQ(with.metrics.at("valid_loss"), without.metrics.at("valid_loss"));
  EXPECT_EQ(outputs, predict_on(backend(), job, with.weights, set));
}

TEST_P(Dropout, OfAResidualBranchTakesWholeExamples) {
  constexpr int kMany = 2000, kEach = 3 * 5;
  const Layer block = nn::residual({.body = {nn::activation("identity")}, .dropout = kRate});
  Probe probe(backend(), [&](Probe& inner) { return inner.apply(block, Shape{kMany, 3, 5}); });
  const std::vector<float> output = probe.run().output;
  std::vector<float> want = probe.point().at("input0").values;
  int skipped = 0;
  for (int first = 0; first < kMany * kEach; first += kEach) {
    const bool is_kept = output[first] / want[first] > 1.5F;
    skipped += is_kept ? 0 : 1;
    for (int i = 0; is_kept && i < kEach; ++i) want[first + i] *= 1 + 1 / (1 - kRate);
  }
  EXPECT_TRUE(is_binomial(skipped, kMany, kRate));
  EXPECT_TRUE(is_close(output, want, backend().tolerance(1e-6, 1e-2)));
}

INSTANTIATE_TEST_SUITE_P(Layers, Dropout, every_backend(), ByName{});

}  // namespace
}  // namespace lockstep::test
