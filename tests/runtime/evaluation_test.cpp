// Figures and scaling that depend on what the device gives back. tests/outside compares them with scikit-learn.
#include "runtime/inference/predictor.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

constexpr int kExamples = 203;

// The weighted share of pairs of a positive and a negative that are in the right order.
double auc_by_pairs(const std::vector<float>& scores, const std::vector<float>& labels,
                    const std::vector<float>& weights) {
  double right = 0;
  double all = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    for (size_t j = 0; j < scores.size(); ++j) {
      const double weight = static_cast<double>(weights[i]) * labels[i] * weights[j] * (1 - labels[j]);
      right += weight * (scores[i] > scores[j] ? 1 : scores[i] == scores[j] ? 0.5 : 0);
      all += weight;
    }
  }
  return right / all;
}

using Evaluation = BackendTest;

TEST_P(Evaluation, AucOfEachEpochIsThatOfThePredictionsWithNegativeWeightsToo) {
  std::vector<float> weights = normal_array({kExamples}, 2)->values(0, kExamples);
  for (float& weight : weights) weight += 1;
  const DataSet set{normal_array({kExamples, 5}), class_array(kExamples, 2), array_in_memory({kExamples}, weights)};
  const Job job{.train = set,
                .valid = set,
                .model = nn::sequential({nn::dense({.units = 16}), nn::relu(), nn::dense({.units = 1})}),
                .loss = nn::sigmoid_cross_entropy(),
                .optimizer = {.lr = 0.5F},
                .settings = {.batch = 16, .epochs = 3, .micro_batch = 7}};  // more batches than are under way at once
  const Trained trained = train_on(backend(), job);
  ASSERT_EQ(trained.metrics.at("valid_auc").size(), 3U);
  const std::vector<float> scores = predict_on(backend(), job, trained.weights, set);
  EXPECT_NEAR(trained.metrics.at("valid_auc").back(), auc_by_pairs(scores, set.target->values(0, kExamples), weights),
              1e-5);
}

TEST_P(Evaluation, StandardisationKeepsTheDigitsOfAColumnFarFromZero) {
  const Scratch folder;
  std::string table = "time,constant,label\n";
  for (const float offset : normal_array({kExamples})->values(0, kExamples))
    table += fmt::format("{},7,{}\n", 1.7e12 + offset, offset > 0 ? "late" : "early");
  folder.write("events.csv", table);
  const Job job = load_job(folder.write("job.yaml",
                                        "data: {train: {file: events.csv, target: label}, valid: 0.3}\n"
                                        "model: [dense: {units: 2}]\n"
                                        "loss: softmax_cross_entropy\n"
                                        "optimizer: {sgd: {lr: 1}}\n"
                                        "train: {batch: 16, epochs: 3}\n"));
  EXPECT_EQ(job.schema.classes, (Names{"early", "late"}));
  EXPECT_GT(train_on(backend(), job).metrics.at("valid_auc").back(), 0.999);
}

TEST(Prediction, InBf16HoldsNoFloat32Matrices) {
  constexpr int kUnits = 512;
  const Layer wide = nn::dense({.units = kUnits});
  const Job job{.train = {.input = normal_array({4, kUnits})},
                .model = nn::sequential({wide, wide, wide, nn::layer_norm(), wide, wide, wide}),
                .loss = nn::mse(),
                .settings = {.batch = 4, .precision = Precision::bf16}};
  const Rank rank(lone_world(), DeviceChoice::cpu);
  EXPECT_LT(Predictor(rank, job, job.train, false).device_bytes(), sizeof(float) * 6 * kUnits * kUnits);
}

INSTANTIATE_TEST_SUITE_P(Runtime, Evaluation, every_backend(), ByName{});

}  // namespace
}  // namespace lockstep::test
