// A program's own batches, on several ranks.
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

namespace lockstep::test {
namespace {

class OwnLoop : public BackendTest {
 protected:
  std::string run(int ranks, std::vector<std::string> words) const {
    words.insert(words.begin(), "tests/own_loop");
    const Outcome outcome = run_program(folder_, words, {ranks, backend()});
    EXPECT_TRUE(succeeded(outcome));
    return outcome.out;
  }
  NamedTensors result(const std::string& name) const { return read_safetensors(folder_ / name / "result.safetensors"); }

  Scratch folder_;
};

TEST_P(OwnLoop, RefusesBadBatchesOnEveryRankAndEndsAlikeOnAnyNumber) {
  run(1, {"one", "12"});
  const std::string out = run(3, {"three", "12", "2"});
  EXPECT_TRUE(is_close(result("three"), result("one"), 1e-5));
  EXPECT_EQ(occurrences(out, "3 of 3 ranks"), 7) << out;
  for (const char* refusal : {"[6, 0, 0] is NaN", "[6, 0] is 4, but it must be a whole number from 0 to 3", "[6] is 5",
                              "shape [4, 4], but they must have shape [4, 3]", "8 examples, but train.batch is 7",
                              "no input", "rank 1 has a batch of [6, 5, 3], but rank 0 has one of [7, 5, 3]"})
    EXPECT_TRUE(contains(out, refusal));
}

TEST_P(OwnLoop, ResumesBitForBit) {
  run(1, {"unbroken", "12"});
  run(1, {"resumed", "7"});
  EXPECT_EQ(run(1, {"resumed", "12"}), "");
  EXPECT_EQ(result("resumed"), result("unbroken"));
  EXPECT_EQ(folder_.read("resumed/metrics.jsonl"), folder_.read("unbroken/metrics.jsonl"));
}

INSTANTIATE_TEST_SUITE_P(Train, OwnLoop, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
