// What the commands print and write when all is well.
#include <nlohmann/json.hpp>

#include <sstream>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sample_job.hpp"

namespace lockstep::test {
namespace {

std::string with_single_spaces(std::string text) {
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(), text.end());
  return text;
}

class Command : public testing::Test {
 protected:
  // Returns what the command printed.
  std::string run(const std::vector<std::string>& words, int ranks = 1) const {
    const Outcome outcome = run_lockstep(folder_, words, {.ranks = ranks});
    EXPECT_TRUE(succeeded(outcome));
    return outcome.out;
  }
  std::string train(int ranks = 1) const { return run({"train", "job.yaml", "--out", "run"}, ranks); }

  SampleJob folder_;
};

TEST_F(Command, HelpListsTheCommandsAndTheirOptions) {
  const std::string overview = run({"--help"});
  for (const char* command : {"train JOB", "check JOB", "predict RUN", "bench JOB"})
    EXPECT_TRUE(contains(overview, command));
  EXPECT_TRUE(contains(run({"predict", "--help"}), "--probabilities"));
}

TEST_F(Command, CheckShowsLayersAndMemoryAndWritesNothing) {
  const auto before = folder_.contents();
  const std::string out = with_single_spaces(run({"check", "job.yaml", "--set", "model.0.dense.units=6"}));
  for (const char* line : {"input [4]", "0 dense [6] 30\n", "1 relu [6] 0\n", "2 dense [3] 21\n", "total 51\n",
                           "20 examples, 6 steps", "Memory needed"}) {
    EXPECT_TRUE(contains(out, line));
  }
  EXPECT_TRUE(folder_.contents() == before);
}

TEST_F(Command, TrainLeavesWeightsMetricsAndTheJobWithItsDefaults) {
  folder_.edit("epochs: 2", "epochs: 2, log_every: 2");
  train();
  const Trained trained = read_trained(folder_ / "run");
  std::map<std::string, Shape> shapes;
  for (const auto& [name, tensor] : trained.weights) shapes[name] = tensor.shape;
  EXPECT_EQ(shapes, (std::map<std::string, Shape>{
                        {"0.weight", {8, 4}}, {"0.bias", {8}}, {"2.weight", {3, 8}}, {"2.bias", {3}}}));
  // Losses at steps 2, 4 and 6, and validation after steps 3 and 6.
  EXPECT_EQ(trained.metrics.at("step"), (std::vector<float>{2, 3, 4, 6, 6}));
  EXPECT_EQ(trained.metrics.at("epoch"), (std::vector<float>{1, 1, 2, 2, 2}));
  EXPECT_EQ(trained.metrics.at("loss").size(), 3U);
  EXPECT_EQ(trained.metrics.at("valid_loss").size(), 2U);
  EXPECT_TRUE(contains(folder_.read("run/job.yaml"), "shuffle: true"));

  run({"train", "run/job.yaml", "--out", "again"});
  EXPECT_EQ(read_trained(folder_ / "again").weights, trained.weights);
}

TEST_F(Command, TrainLeavesAFinishedRunAlone) {
  train();
  const auto before = folder_.contents();
  EXPECT_TRUE(contains(train(), "finished run"));
  EXPECT_TRUE(folder_.contents() == before);
}

TEST_F(Command, ProgressIsPlainLinesWhenNotOnATerminal) {
  for (const int ranks : {1, 2}) {
    std::filesystem::remove_all(folder_ / "run");
    const std::string out = train(ranks);
    for (const char* line : {"\nepoch 1/2  loss ", "\nepoch 2/2  loss "}) EXPECT_EQ(occurrences(out, line), 1) << out;
    EXPECT_TRUE(contains(out, " examples/s\n"));
    EXPECT_EQ(out.find_first_of("\r\033"), std::string::npos) << out;
  }
}

TEST_F(Command, TrainFailsWithoutWeightsWhenGradientsStayInfinite) {
  folder_.edit("{adam: {lr: 0.01}}", "{sgd: {lr: 1e9}}");
  folder_.edit("softmax_cross_entropy", "mse");
  folder_.edit("units: 3", "units: 1");
  folder_.edit("relu", "identity");
  folder_.edit("epochs: 2", "epochs: 20");
  EXPECT_TRUE(failed_once(run_lockstep(folder_, {"train", "job.yaml", "--out", "run"}), kFailure,
                          {"not finite", "lower the learning rate"}));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "run/model.safetensors"));
}

TEST_F(Command, PredictWritesLogitsOrProbabilitiesWithoutTheTrainingData) {
  train();
  std::filesystem::rename(folder_ / "x.npy", folder_ / "new.npy");
  std::filesystem::remove(folder_ / "y.npy");
  run({"predict", "run", "--input", "new.npy", "--output", "logits.npy"});
  run({"predict", "run", "--input", "new.npy", "--output", "shares.csv", "--probabilities"});
  const HostTensor logits = read_array(folder_ / "logits.npy");
  ASSERT_EQ(logits.shape, (Shape{20, 3}));

  std::istringstream table(folder_.read("shares.csv"));
  std::string cell;
  std::getline(table, cell);
  EXPECT_EQ(cell, "output_0,output_1,output_2");
  for (auto row = logits.values.begin(); row != logits.values.end(); row += 3) {
    const double total = std::exp(row[0]) + std::exp(row[1]) + std::exp(row[2]);
    for (int i = 0; i < 3; ++i) {
      ASSERT_TRUE(std::getline(table, cell, i < 2 ? ',' : '\n'));
      EXPECT_NEAR(std::stod(cell), std::exp(row[i]) / total, 1e-6);
    }
  }
  EXPECT_FALSE(std::getline(table, cell));
}

TEST_F(Command, AGlobWorksInAFolderThatIsNamedLikeOne) {
  std::filesystem::create_directory(folder_ / "try [2]*");
  folder_.edit("input: x.npy", "input: x*.npy");
  folder_.edit("valid: {input: x.npy, target: y.npy}", "valid: 0.2");
  for (const char* file : {"job.yaml", "x.npy", "y.npy"})
    std::filesystem::rename(folder_ / file, folder_ / "try [2]*" / file);
  run({"train", "try [2]*/job.yaml", "--out", "run"});
  run({"check", "run/job.yaml"});
  run({"predict", "run", "--input", "try [2]*/[x].npy", "--output", "out.npy"});
}

using Bench = BackendTest;

TEST_P(Bench, PrintsConsistentFiguresAsJsonAndEachKernelsTime) {
  const SampleJob folder;
  folder.edit("epochs: 2", "epochs: 2, valid_every: 1, early_stop: {patience: 1}");  // which timing leaves out
  const Outcome outcome =
      run_lockstep(folder, {"bench", "job.yaml", "--json", "--profile", "--set", "train.batch=10"}, {1, backend()});
  ASSERT_TRUE(succeeded(outcome));
  const auto figures = nlohmann::json::parse(outcome.out);
  EXPECT_NEAR(figures.at("step_ms").get<double>() * figures.at("examples_per_s").get<double>() / 1e3, 10, 0.05);
  EXPECT_GT(figures.at("peak_device_bytes").get<int64_t>(), 0);
  EXPECT_EQ(figures.at("ranks").get<int>(), 1);
  EXPECT_TRUE(contains(outcome.err, "UpdateWeights"));
}

INSTANTIATE_TEST_SUITE_P(Launch, Bench, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
