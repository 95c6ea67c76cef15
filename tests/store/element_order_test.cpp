// Files keep a parameter of rank 4 in its own order, unless it is declared as a convolution's filters.
#include "runtime/formats/models/checkpoint.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

Job job_with_offsets(bool as_filters, int steps) {
  const Layer offsets{"offsets", [as_filters](const Scope& scope, const Flow& flow) {
                        const Shape shape{1, 2, 3, 2};
                        const auto how = Initializer::uniform(1);
                        return flow.with(flow.values + (as_filters ? scope.parameter("bias", shape, shape, how)
                                                                   : scope.parameter("bias", shape, how)));
                      }};
  return {.train = {.input = normal_array({4, 2, 2, 3}), .target = class_array(4, 12)},
          .model = nn::sequential({offsets, nn::flatten()}),
          .loss = nn::softmax_cross_entropy(),
          .settings = {.batch = 4, .steps = steps}};
}

TEST(ElementOrder, ARunOfTheFirstReleaseIsNotReadInAnother) {
  const Scratch folder;
  const auto outcome = [&](bool as_filters, int steps) {
    return refusal_of(
        [&] { Trainer(kCpu.rank(), job_with_offsets(as_filters, steps), {.folder = folder / "run"}).run(); });
  };
  ASSERT_EQ(outcome(true, 1), "accepted");
  const std::filesystem::path file = std::filesystem::directory_iterator(folder / "run/checkpoints")->path();
  Checkpoint checkpoint = read_checkpoint(file);
  checkpoint.job.erase("train.freeze");
  write_checkpoint(file, checkpoint);
  EXPECT_TRUE(contains(outcome(false, 2), "saved the elements of 0.bias in another order"));
  EXPECT_EQ(outcome(true, 2), "accepted");
}

// As the first release saved it.
TEST(ElementOrder, AConvolutionsWeightIsAFilterHoweverItIsDeclared) {
  const auto outputs = [](bool with_both_shapes) {
    Job job = job_with_offsets(false, 1);
    job.model = {"own", [=](const Scope& scope, const Flow& flow) -> Flow {
                   const Window window = window_over(flow.values, 2, 1, 0);
                   const Shape shape = filter_shape(flow.values, window, 3, 1);
                   const auto how = Initializer::uniform(1);
                   const Value weight =
                       with_both_shapes ? scope.parameter("w", shape, shape, how) : scope.parameter("w", shape, how);
                   return {convolve(flow.values, weight, {}, window, 1)};
                 }};
    return predict_on(kCpu, job, {{"w", {{3, 2, 2, 2}, normal_array({24})->values(0, 24)}}}, job.train);
  };
  EXPECT_EQ(outputs(false), outputs(true));
}

}  // namespace
}  // namespace lockstep::test
