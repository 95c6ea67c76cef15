// Losses at the edges of their inputs. The conformance cases hold their ordinary values.
#include "tests/support/checks.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

constexpr float kHuge = 1e4F;

// The first example is wrong by as much as can be, and the second is right.
const std::vector<float> kLogits = {kHuge, -kHuge, kHuge, -kHuge};

struct EdgeRow {
  std::string name;
  Loss (*make)(Normalize);
  HostTensor target;
  float loss;
  std::vector<float> gradient;  // by a bias on the logits
};

std::vector<EdgeRow> edge_rows() {
  const HostTensor one_hot{{2, 2}, {0, 1, 1, 0}};
  const auto softmax = [](Normalize normalize) { return nn::softmax_cross_entropy(normalize); };
  return {{"mse", nn::mse, one_hot, kHuge * kHuge, {kHuge - 0.5F, -kHuge - 0.5F}},
          {"sigmoid", nn::sigmoid_cross_entropy, one_hot, kHuge / 2, {0.25F, -0.25F}},
          {"softmax_classes", softmax, {{2}, {1, 0}}, kHuge, {0.5F, -0.5F}},
          {"softmax_soft", softmax, one_hot, kHuge, {0.5F, -0.5F}}};
}

class LossEdge : public TableTest<EdgeRow> {
 protected:
  // One step at rate 1 from a bias of 0, which leaves the negated gradient in it.
  Trained step(Normalize normalize, const std::vector<float>& weights, int batch = 2) const {
    const Layer biased{"biased", [](const Scope& scope, const Flow& flow) {
                         return flow.with(flow.values + scope.parameter("bias", {2}, Initializer::uniform(0)));
                       }};
    const DataSet set{.input = array_in_memory({2, 2}, kLogits),
                      .target = array_in_memory(row().target.shape, row().target.values),
                      .weight = array_in_memory({2}, weights)};
    return train_on(backend(), {.train = set,
                                .valid = set,
                                .model = biased,
                                .loss = row().make(normalize),
                                .optimizer = {.lr = 1},
                                .settings = {.batch = batch, .steps = 1, .shuffle = false}});
  }
};

TEST_P(LossEdge, HugeLogitsGiveTheExactLossAndGradient) {
  const Trained trained = step(Normalize::count, {1, 1});
  const double tolerance = backend().tolerance(1e-6, 1e-2);
  EXPECT_TRUE(is_close(trained.metrics.at("loss"), {row().loss}, tolerance));
  EXPECT_TRUE(is_close(trained.weights.at("bias").values, {-row().gradient[0], -row().gradient[1]}, tolerance));
  EXPECT_TRUE(std::isfinite(trained.metrics.at("valid_loss").at(0)));
}

TEST_P(LossEdge, TheUnitOfTheWeightsChangesNothing) {
  const Trained want = step(Normalize::count, {1.5F, 0.5F});
  for (const float unit : {0x1p-100F, 0x1p100F}) {
    const Trained scaled = step(Normalize::mean_weight, {3 * unit, unit});
    EXPECT_EQ(scaled.metrics, want.metrics);
    EXPECT_EQ(scaled.weights, want.weights);
  }
}

TEST_P(LossEdge, ABatchOfZeroWeightsGivesNoLossAndNoUpdate) {
  for (const Normalize normalize : {Normalize::count, Normalize::weight, Normalize::mean_weight}) {
    const Trained trained = step(normalize, {0, 1}, 1);
    for (const char* key : {"loss", "gradient_norm"}) EXPECT_EQ(trained.metrics.at(key), std::vector<float>{0}) << key;
    EXPECT_EQ(norm(trained.weights.at("bias").values), 0);
  }
}

TEST_P(LossEdge, WeightsThatSumToZeroOrLessDivideByTheCount) {
  for (const float second : {-1.0F, -3.0F}) {
    const Trained by_weight = step(Normalize::weight, {1, second});
    const Trained by_count = step(Normalize::count, {1, second});
    EXPECT_TRUE(is_close(by_weight.metrics.at("loss"), by_count.metrics.at("loss"), 0));
    EXPECT_TRUE(is_close(by_weight.metrics.at("valid_loss"), by_count.metrics.at("valid_loss"), 0));
    EXPECT_TRUE(is_close(by_weight.weights, by_count.weights, 0));
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, LossEdge, testing::Combine(testing::ValuesIn(edge_rows()), every_backend()), ByName{});

}  // namespace
}  // namespace lockstep::test
