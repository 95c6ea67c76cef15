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

}  // namespace
}  // namespace lockstep::test
