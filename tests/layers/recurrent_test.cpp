#include <cmath>

#include "runtime/data/loading/widths.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

struct Size {
  std::string name;
  CellKind cell;
  int batch, units;
  std::string tiling;  // part of the forward kernel's name, so that each scheme is known to be covered
};

using Persistent = TableTest<Size>;

TEST_P(Persistent, MatchesTheStepwiseEngine) {
  if (backend().rank().device->gpu().capability != 90) GTEST_SKIP() << "needs a Hopper GPU";
  const Size& size = row();
  const auto trace = [&](Probe& probe) {
    constexpr int kSteps = 23;
    // No sequence fills the last step, and the first tile's are all empty.
    std::vector<float> lengths(size.batch);
    for (int i = 0; i < size.batch; ++i)
      lengths[i] = size.batch > 16 && i < 8 ? 0 : static_cast<float>((8 + 5 * i) % kSteps);
    const Flow input{probe.input({size.batch, kSteps, 16}), probe.constant({DType::i32, {size.batch, 1}}, lengths)};
    nn::States first(2);
    for (State& state : first)
      state = {probe.input({size.batch, size.units}),
               size.cell == CellKind::lstm ? probe.input({size.batch, size.units}) : Value{}};
    const nn::Recurred result =
        nn::recur(probe.scope(), {.cell = size.cell, .units = size.units, .bidirectional = true}, input, first);
    const Value last = concatenate_columns(result.last[0].h, result.last[1].c ? result.last[1].c : result.last[1].h);
    return result.sequence.values + spread(last, result.sequence.values.shape()) * 0.1F;
  };
  Probe fast(backend(), trace);
  EXPECT_EQ(
      std::ranges::count_if(fast.tasks(), [](const Task& task) { return occurrences(task.name, "persistent") > 0; }),
      4);
  EXPECT_TRUE(
      std::ranges::any_of(fast.tasks(), [&](const Task& task) { return occurrences(task.name, size.tiling) > 0; }));
  const Reading got = fast.run();
  const Reading want = Probe(backend(), trace, {.persistent = false}).run();
  EXPECT_TRUE(is_close(got.output, want.output, 1e-2));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, 1e-2));
  EXPECT_EQ(fast.run().gradients, got.gradients) << "the result must repeat bit for bit";
}

INSTANTIATE_TEST_SUITE_P(
    Layers, Persistent,
    testing::Combine(testing::Values(Size{"one_block", CellKind::lstm, 19, 31, "x 1 clustered"},
                                     Size{"lstm_100", CellKind::lstm, 70, 100, "clustered"},
                                     Size{"gru_300", CellKind::gru, 5, 300, "clustered"},
                                     Size{"gru_before_512", CellKind::gru_reset_before, 43, 512, "clustered"},
                                     Size{"rnn_257", CellKind::rnn, 200, 257, "clustered"},
                                     Size{"lstm_650", CellKind::lstm, 20, 650, "clustered"},
                                     Size{"lstm_1100", CellKind::lstm, 9, 1100, " blocks, "},
                                     Size{"gru_before_1201", CellKind::gru_reset_before, 3, 1201, " blocks, "}),
                     testing::Values(kGpuBf16)),
    ByName{});

// Sequences of three features whose padding holds NaN. An example's valid steps are the same at any width.
DataSet padded(const std::vector<float>& lengths, int width, int first_example = 0) {
  const auto count = std::ssize(lengths);
  std::vector<float> values(count * width * 3);
  for (int i = 0; i < std::ssize(values); ++i) {
    const int example = i / (3 * width);
    const int within = i % (3 * width);
    values[i] = within < 3 * static_cast<int>(lengths[example])
                    ? std::sin(static_cast<float>(100 * (first_example + example) + within))
                    : NAN;
  }
  return {.input = array_in_memory({count, width, 3}, values),
          .target = normal_array({count, 2}),
          .length = array_in_memory({count}, lengths)};
}

Job ragged_job(const DataSet& set) {
  return {.train = set,
          .model = nn::sequential({nn::recurrent({.cell = CellKind::gru,
                                                  .units = 6,
                                                  .layers = 2,
                                                  .bidirectional = true,
                                                  .dropout = 0.2F,
                                                  .last_only = true}),
                                   nn::dense({.units = 2})}),
          .loss = nn::mse(),
          .optimizer = {.lr = 0.1F},
          .settings = {.batch = 2, .epochs = 2}};
}

using Ragged = BackendTest;

TEST_P(Ragged, ASequenceGivesTheSameResultAloneOrPadded) {
  const Job job = ragged_job(padded({7, 3, 0}, 9));
  const NamedTensors weights = initial_weights(job);
  const std::vector<float> together = predict_on(backend(), job, weights, job.train);
  const DataSet alone{.input = padded({3}, 3, 1).input};
  EXPECT_TRUE(is_close({together[2], together[3]}, predict_on(backend(), job, weights, alone),
                       backend().tolerance(1e-5, 1e-2)));
  EXPECT_TRUE(is_close({together[4], together[5]}, weights.at("1.bias").values, 1e-6))
      << "an empty sequence leaves the state 0";
}

TEST_P(Ragged, CuttingOffPaddingChangesNothing) {
  Job job = ragged_job(padded({2, 5, 16, 8, 1, 3, 0, 7}, 20));
  ASSERT_GT(Widths(job.train, Sharding::of(8, 2, 0, 1, 0, true, 0), 8, true).all().size(), 1);
  const NamedTensors start = initial_weights(job);
  const Trained cut = train_on(backend(), job);
  job.model.takes_any_width = false;
  EXPECT_TRUE(is_close(change(start, cut.weights), change(start, train_on(backend(), job).weights),
                       backend().tolerance(1e-4, 3e-2)));
}

INSTANTIATE_TEST_SUITE_P(Layers, Ragged, every_backend(), ByName{});

TEST(Widths, EachStepTakesTheNarrowestThatHoldsItsBatch) {
  const DataSet set = padded({1, 2, 100, 4, 8, 0, 9, 3, 60, 70, 70, 1}, 1000);
  const Widths widths(set, Sharding::of(12, 2, 1, 2, 0, false, 0), 12, true);
  std::vector<int> taken(6);
  for (int step = 0; step < 6; ++step) taken[step] = widths.all()[widths.index_for(step)];
  EXPECT_EQ(taken, (std::vector{9, 100, 9, 9, 75, 75}));
}

TEST(Recurrent, ForgetBiasSetsOnlyTheForgetGate) {
  Job job = ragged_job(padded({1, 2}, 2));
  job.model = nn::sequential({nn::recurrent({.units = 2, .last_only = true, .forget_bias = 3})});
  const NamedTensors weights = initial_weights(job);
  for (int row = 0; row < 8; ++row) {
    const float bias = weights.at("0.bias_ih_l0").values[row] + weights.at("0.bias_hh_l0").values[row];
    EXPECT_EQ(bias == 3, row / 2 == 1) << row;
  }
}

TEST(Recurrent, BadSequencesAndOptionsAreRefused) {
  const auto refusal = [](const Job& job) { return refusal_of([&] { train_on(kCpu, job); }); };
  Job job = ragged_job(padded({1, 2}, 2));
  for (const float length : {3.0F, -1.0F, 0.5F}) {
    job.train.length = array_in_memory({2}, {1, length});
    EXPECT_TRUE(contains(refusal(job), "a whole number from 0 to 2")) << length;
  }
  job = ragged_job(padded({1, 2}, 2));
  job.model = nn::sequential({nn::recurrent({.units = 1, .bidirectional = true, .last_only = true, .stateful = true})});
  EXPECT_TRUE(contains(refusal(job), "cannot be bidirectional"));
  job.model = nn::sequential({nn::recurrent({.units = 2, .last_only = true, .stateful = true})});
  EXPECT_EQ(refusal(job), "accepted");
  job.settings.shuffle = true;
  EXPECT_TRUE(contains(refusal(job), "shuffling"));

  job = ragged_job(padded({1, 2}, 2));
  job.model = nn::sequential({nn::embedding({.vocab = 5, .units = 2}), nn::sequence_mean()});
  job.train.input = array_in_memory({2, 2}, {4, -1, 0, 5});
  EXPECT_TRUE(contains(refusal(job), "index [1, 1] is 5, but it must be a whole number from 0 to 4"));
}

}  // namespace
}  // namespace lockstep::test
