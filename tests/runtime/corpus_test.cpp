#include <cmath>
#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

TEST(Corpus, EachTokenIsATargetOnceAndEachLaneRunsOn) {
  for (const auto [count, lanes, steps] : {std::array{101, 4, 5}, {100, 7, 3}, {3, 5, 4}, {50, 1, 8}}) {
    std::vector<int> tokens(count);
    std::iota(tokens.begin(), tokens.end(), 0);
    const DataSet set = Corpus("text", tokens, steps).windows(lanes);
    std::vector<int> targets{0};
    for (int lane = 0; lane < lanes; ++lane) {
      for (int window = lane; window < set.examples(); window += lanes) {
        for (int step = 0; step < static_cast<int>(set.length->values(window, 1)[0]); ++step) {
          EXPECT_EQ(set.input->values(window, 1)[step], targets.back());
          targets.push_back(static_cast<int>(set.target->values(window, 1)[step]));
        }
      }
    }
    EXPECT_EQ(targets, tokens);
  }
}

TEST(Corpus, TextAsPeopleSaveItReadsTheSame) {
  const Scratch folder;
  const std::string clean = "caf\xc3\xa9 b\nb c\n";
  EXPECT_EQ(read_text(folder.write("windows.txt",
                                   "\xef\xbb\xbf"
                                   "caf\xc3\xa9 b\r\nb c")),
            clean);
  EXPECT_EQ(read_text(folder.write_gzipped("packed.txt.gz", clean)), clean);
  EXPECT_TRUE(contains(refusal_of([&] { read_text(folder.write("wide.txt", "\xff\xfe")); }), "UTF-16"));
}

TEST(Corpus, UnknownWordsBecomeUnkOrAreRefused) {
  const Vocabulary words = Vocabulary::of_words(" b  a\tb\n");
  EXPECT_EQ(words.listing(), "<eos>\na\nb\n");
  EXPECT_EQ(words.encode("b a\n", "text"), (std::vector{2, 1, 0}));
  EXPECT_TRUE(
      contains(refusal_of([&] { words.encode("a\nb zebra", "valid.txt"); }), "valid.txt, line 2: the word 'zebra'"));
  const Vocabulary open = Vocabulary::of_words("a <unk>\n");
  EXPECT_EQ(open.decode(open.encode("a zebra\na", "text")), "a <unk>\na");
}

// What follows "and" depends on the word before it, and windows of four often cut between the two.
class Rhyme : public BackendTest {
 protected:
  Rhyme() {
    std::string text;
    for (int i = 0; i < 41; ++i) text += "salt and pepper\nbread and butter too\nup and down here now\n";
    folder_.write("rhyme.txt", text + "salt");
    folder_.write("job.yaml", R"(
data: {train: {text: rhyme.txt, tokens: words, steps: 4}, valid: {text: rhyme.txt}}
model: [embedding: {units: 8}, lstm: {units: 24, layers: 2, dropout: 0.05, stateful: true}, dense]
loss: softmax_cross_entropy
optimizer: {adam: {lr: 0.03}}
train: {batch: 5, epochs: 6, log_every: 1}
)");
  }

  Outcome lockstep(std::vector<std::string> words, int ranks = 1) const {
    return run_lockstep(folder_, std::move(words), {ranks, backend()});
  }

  Scratch folder_;
};

TEST_P(Rhyme, IsLearnedAndGeneratedWithoutTheText) {
  ASSERT_TRUE(succeeded(lockstep({"train", "job.yaml", "--out", "run"})));
  const Trained trained = read_trained(folder_ / "run");
  const float perplexity = trained.metrics.at("valid_perplexity").back();
  EXPECT_LT(perplexity, 1.1);
  EXPECT_NEAR(perplexity, std::exp(trained.metrics.at("valid_loss").back()), 1e-5);

  std::filesystem::remove(folder_ / "rhyme.txt");
  const Outcome outcome =
      lockstep({"generate", "run", "--prompt", "salt and pepper\nbread", "--tokens", "9", "--temperature", "0"});
  EXPECT_EQ(outcome.out, "salt and pepper\nbread and butter too\nup and down here now\n");
  EXPECT_TRUE(failed_once(lockstep({"generate", "run", "--prompt", "sugar"}), 2, {"'sugar'"}));
}

TEST_P(Rhyme, CarriesTheSameStateOnAnyNumberOfRanks) {
  const std::vector<std::string> brief = {"train", "job.yaml",
                                          "--set", "train.steps=40",
                                          "--set", "train.precision=fp32",
                                          "--set", "optimizer={sgd: {lr: 1}}"};
  const auto run = [&](const std::string& name, int ranks, const std::string& setting) {
    std::vector<std::string> words = brief;
    words.insert(words.end(), {"--out", name, "--set", setting});
    EXPECT_TRUE(succeeded(lockstep(words, ranks)));
    return read_trained(folder_ / name).weights;
  };
  EXPECT_TRUE(is_close(run("two", 2, "train.micro_batch=2"), run("one", 1, "train.seed=0"), 1e-5));
}

TEST_P(Rhyme, AStatelessByteModelSamplesBySeed) {
  ASSERT_TRUE(succeeded(lockstep({"train", "job.yaml", "--out", "run", "--set", "data.train.tokens=bytes", "--set",
                                  "model.1.lstm.stateful=false", "--set", "train.steps=3"})));
  const auto sample = [&](const char* seed) {
    return lockstep({"generate", "run", "--prompt", "salt and", "--tokens", "20", "--seed", seed}).out;
  };
  const std::string first = sample("1");
  EXPECT_TRUE(first.starts_with("salt and") && first.size() >= 28) << first;
  EXPECT_EQ(sample("1"), first);
  EXPECT_NE(sample("2"), first);
}

INSTANTIATE_TEST_SUITE_P(Runtime, Rhyme, every_device(), ByName{});

using EncoderDecoder = BackendTest;

TEST_P(EncoderDecoder, LearnsToReverseDigits) {
  const Scratch folder;
  ASSERT_TRUE(succeeded(run_program(folder, {"examples/encoder_decoder", "run"}, {1, backend()})));
  EXPECT_GT(read_trained(folder / "run").metrics.at("valid_accuracy").back(), 0.98);
}

INSTANTIATE_TEST_SUITE_P(Examples, EncoderDecoder, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
