#include <fstream>
#include <random>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

using Tokens = std::vector<int>;

Tokens random_tokens(size_t count, unsigned vocabulary) {
  std::mt19937 random(0);
  Tokens tokens(count);
  for (int& token : tokens) token = static_cast<int>(random() % vocabulary);
  return tokens;
}

template <class Number>
std::string raw(std::span<const int> tokens) {
  return bytes_of(std::vector<Number>(tokens.begin(), tokens.end()));
}

template <class Number>
std::string npy(const std::string& type, std::span<const int> tokens) {
  return npy_file(fmt::format("'descr': '{}', 'fortran_order': False, 'shape': ({},)", type, tokens.size()),
                  raw<Number>(tokens));
}

template <class Number>
std::string with_header(std::span<const int> tokens) {
  Tokens header = sizeof(Number) == 2 ? Tokens{20240520, 1} : Tokens{20240801, 7};
  header.push_back(static_cast<int>(tokens.size()));
  header.resize(256);
  return bytes_of(header) + raw<Number>(tokens);
}

void expect_same(const DataSet& got, const DataSet& want) {
  ASSERT_EQ(got.examples(), want.examples());
  for (const auto role : {&DataSet::input, &DataSet::target, &DataSet::length})
    EXPECT_EQ((got.*role)->values(0, got.examples()), (want.*role)->values(0, want.examples()));
}

TEST(TokenFile, EveryFormGivesTheWindowsOfItsTokens) {
  const Scratch folder;
  Tokens small = random_tokens(500, 65'536);
  small[0] = 0x8B1F;  // as a gzip stream starts
  const Tokens large = random_tokens(500, 200'000);
  for (const auto& [content, raw_bytes, tokens] : {std::tuple{raw<uint16_t>(small), 0, small},
                                                   {raw<uint32_t>(large), 4, large},
                                                   {raw<int64_t>(large), 8, large},
                                                   {with_header<uint16_t>(small), 0, small},
                                                   {with_header<uint32_t>(large), 0, large},
                                                   {npy<uint16_t>("<u2", small), 0, small},
                                                   {npy<int64_t>("<i8", large), 0, large}}) {
    const TokenCorpus corpus{{folder.write("tokens.bin", content)}, 7, raw_bytes};
    expect_same(corpus.windows(200'000, 3), Corpus("text", tokens, 7).windows(3));
  }
}

TEST(TokenFile, ShardsFollowEachOtherAsOneText) {
  const Scratch folder;
  const Tokens tokens = random_tokens(100, 1000);
  const std::span all(tokens);
  folder.write("a2.bin", with_header<uint16_t>(all.subspan(31, 0)));
  folder.write("a3.bin", raw<uint16_t>(all.subspan(31, 1)));
  folder.write("a1.bin", with_header<uint16_t>(all.first(31)));
  const TokenCorpus corpus{{folder / "a?.bin", folder.write("b.npy", npy<int32_t>("<i4", all.subspan(32)))}, 9};
  for (const int lanes : {1, 4, 150})
    expect_same(corpus.windows(1000, lanes), Corpus("text", tokens, 9).windows(lanes));
}

TEST(TokenFile, AFaultIsNamed) {
  const Scratch folder;
  const auto good = folder.write("good.bin", raw<uint16_t>(Tokens{1, 2, 3}));
  const std::string headed = with_header<uint16_t>(Tokens{1, 2, 3});
  const std::vector<std::array<std::string, 3>> faults{
      {"t.bin", raw<uint16_t>(Tokens{1, 2, 50'000}), "t.bin: the token at position 2 is 50000"},
      {"t.npy", npy<int32_t>("<i4", Tokens{1, -1}), "t.npy: the token at position 1 is -1"},
      {"t.npy", npy<float>("<f4", Tokens{1, 2}), "no flat array of integers"},
      {"t.bin", "", "is empty"},
      {"t.bin", "abc", "no whole number of uint16"},
      {"t.bin", headed.substr(0, 100), "truncated"},
      {"t.bin", headed.substr(0, headed.size() - 2), "promises 3 tokens"},
      {"t.bin", raw<uint32_t>(random_tokens(100, 50'000)), "set `dtype` to uint32"},
      {"t.txt", std::string(300, 'a'), "looks like text"},
      {"t.bin.gz", "ab", "gunzip"}};
  for (const auto& [name, content, message] : faults) {
    const TokenCorpus corpus{{good, folder.write(name, content)}, 100};
    EXPECT_TRUE(contains(refusal_of([&] { corpus.windows(50'000, 1).target->values(0, 1); }), message));
  }
}

constexpr const char* kRecipe = R"(
model: [embedding: {vocab: 256, units: 8}, gru: {units: 8, stateful: true}, dense]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 1}}
train: {batch: 4, steps: 12, precision: fp32, log_every: 1}
)";

TEST(TokenFile, Int64IsNotTakenForNarrowerTokens) {
  const Scratch folder;
  folder.write("t.bin", raw<int64_t>(random_tokens(100, 200)));
  const auto check = [&](const std::string& type) {
    folder.write("job.yaml", fmt::format("data: {{train: {{token_file: t.bin, steps: 5, {}}}}}{}", type, kRecipe));
    return refusal_of([&] { load_job(folder / "job.yaml"); });
  };
  EXPECT_TRUE(contains(check(""), "`dtype` to int64"));
  EXPECT_EQ(check("dtype: int64"), "accepted");
}

class TokenJob : public BackendTest {
 protected:
  Outcome train(const std::string& run, const std::vector<std::string>& settings = {}, int ranks = 1) const {
    std::vector<std::string> words{"train", "job.yaml", "--out", run};
    for (const std::string& setting : settings) words.insert(words.end(), {"--set", setting});
    return run_lockstep(folder_, words, {ranks, backend()});
  }

  // A file with holes, which takes no room.
  void write_at_token(int64_t position, const Tokens& tokens) const {
    std::fstream(folder_ / "vast.bin", std::ios::in | std::ios::out | std::ios::binary).seekp(2 * position)
        << raw<uint16_t>(tokens);
  }

  Scratch folder_;
};

TEST_P(TokenJob, TrainsAsTheTextOfThoseBytes) {
  std::string text;
  for (int i = 0; i < 9; ++i) text += fmt::format("{} green bottles\n", i);
  const Tokens tokens(text.begin(), text.end());
  folder_.write("t.txt", text);
  folder_.write("t0.bin", raw<uint16_t>(std::span(tokens).first(50)));
  folder_.write("t1.bin", with_header<uint16_t>(std::span(tokens).subspan(50)));
  folder_.write("all.bin", raw<uint32_t>(tokens));
  folder_.write("job.yaml", std::string("data: {train: {token_file: [t0.bin, t1.bin], steps: 5}, valid: 't?.bin',\n"
                                        "       test: {token_file: all.bin, dtype: uint32}}") +
                                kRecipe);
  for (const std::string stateful : {"true", "false"}) {
    const std::string state = "model.1.gru.stateful=" + stateful;
    ASSERT_TRUE(
        succeeded(train("text-" + stateful, {state, "data={train: {text: t.txt, steps: 5}, test: {text: t.txt}}"})));
    ASSERT_TRUE(succeeded(train(stateful, {state})));
    const Trained got = read_trained(folder_ / stateful);
    const Trained want = read_trained(folder_ / ("text-" + stateful));
    EXPECT_TRUE(is_close(got.weights, want.weights, 0));
    for (const char* figure : {"valid_perplexity", "test_perplexity"})
      EXPECT_EQ(got.metrics.at(figure).back(), want.metrics.at("test_perplexity").back());
  }
  EXPECT_TRUE(contains(run_lockstep(folder_, {"eval", "true"}, {1, backend()}).out, "perplexity"));
  EXPECT_TRUE(failed_once(train("few", {"model.0.embedding.vocab=116", "model.1.gru.stateful=false"}), 2,
                          {"t0.bin", "position 10 is 116"}));
  EXPECT_TRUE(failed_once(train("narrow", {"model.2={dense: {units: 200}}"}), 2, {"up to 255", "200 outputs"}));
}

TEST_P(TokenJob, AVastFileIsCheckedAsItIsReadAndResumesOnOtherRanks) {
  constexpr int64_t kLane = 800'000'000;
  constexpr int kSteps = 16;
  const Tokens tokens = random_tokens(400, 256);
  std::filesystem::resize_file(folder_.write("vast.bin", ""), 2 * (4 * kLane + 1));
  for (int lane = 0; lane < 4; ++lane) write_at_token(lane * kLane, tokens);
  folder_.write("job.yaml", fmt::format("data: {{train: {{token_file: vast.bin, steps: {}}}}}{}", kSteps, kRecipe));
  const DataSet set = load_job(folder_ / "job.yaml").train;
  EXPECT_EQ(set.examples(), 4 * kLane / kSteps);
  EXPECT_EQ(set.target->values(3, 1), std::vector<float>(&tokens[1], &tokens[1 + kSteps]));

  ASSERT_TRUE(succeeded(train("whole")));
  ASSERT_TRUE(succeeded(train("resumed", {"train.steps=5"})));
  EXPECT_TRUE(contains(train("resumed", {}, 2).out, "Resuming"));
  EXPECT_TRUE(is_close(read_trained(folder_ / "resumed").weights, read_trained(folder_ / "whole").weights, 1e-5));

  write_at_token(3 * kLane + 1100 * kSteps + 5, {256});  // past the first run of the sample
  EXPECT_TRUE(succeeded(run_lockstep(folder_, {"check", "job.yaml"}, {1, backend()})));
  EXPECT_TRUE(failed_once(train("bad", {"train.steps=1200"}, 2), 2, {"vast.bin", "position 2400017605 is 256"}));
}

INSTANTIATE_TEST_SUITE_P(Runtime, TokenJob, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
