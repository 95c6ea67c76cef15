// Real runs under mpirun: MPI between CPU ranks, NCCL on a GPU.
#include <sstream>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// The last batch holds one example, which leaves every rank but the first an empty share.
constexpr const char* kJob = R"(
data:
  train: {input: {random: normal, shape: [33, 2, 6, 6]}, target: {random: integers, below: 3, shape: [33]},
          weight: {random: uniform, shape: [33]}}
  valid: {input: {random: normal, shape: [21, 2, 6, 6]}, target: {random: integers, below: 3, shape: [21]}}
model: [conv2d: {channels: 4, kernel: 3}, tanh, dropout: {rate: 0.2}, flatten, dense: {units: 10}, tanh,
        dropout: {rate: 0.3}, dense: {units: 3}]
loss: {softmax_cross_entropy: {normalize: weight}}
optimizer: {sgd: {lr: 0.1, momentum: 0.5}}
train: {batch: 16, epochs: 2, shuffle: true, seed: 5, log_every: 1, clip_norm: 1}
)";

// Ranks that share a GPU are slow, so it runs the fewest that communicate.
std::vector<int> rank_counts(const Backend& backend) { return backend.is_gpu() ? std::vector{2} : std::vector{2, 3}; }

struct Variant {
  std::string name;
  std::vector<std::string> overrides;
};

using SameResult = TableTest<Variant>;

TEST_P(SameResult, OnAnyNumberOfRanks) {
  const Scratch folder;
  const Job job = load_job(folder.write("job.yaml", kJob));
  const NamedTensors start = initial_weights(job);
  const Trained alone = train_on(backend(), job);
  const double tolerance = backend().tolerance(1e-4, 3e-2);
  for (const int ranks : rank_counts(backend())) {
    const std::string run = fmt::format("run{}", ranks);
    SCOPED_TRACE(run);
    std::vector<std::string> words = {"train", "job.yaml", "--out", run};
    words.insert(words.end(), {"--set", "train.precision=" + backend().precision_name()});
    for (const std::string& assignment : row().overrides) words.insert(words.end(), {"--set", assignment});
    const Outcome outcome = run_lockstep(folder, words, {ranks, backend()});
    ASSERT_TRUE(succeeded(outcome));
    EXPECT_EQ(occurrences(outcome.out, fmt::format("Training on {} x", ranks)), 1) << outcome.out;
    EXPECT_EQ(occurrences(outcome.err, "ranks share"), backend().is_gpu() && cuda_device_count() < ranks ? 1 : 0);

    const Trained together = read_trained(folder / run);
    EXPECT_TRUE(is_close(change(start, together.weights), change(start, alone.weights), tolerance));
    for (const char* key : {"loss", "gradient_norm", "valid_loss"})
      EXPECT_TRUE(is_close(together.metrics.at(key), alone.metrics.at(key), tolerance)) << key;
  }
}

const Variant kPlain{"plain", {}};
const Variant kBuckets{"many_buckets", {"train.bucket_mb=0.002"}};
const Variant kStreamed{"streamed_micro_batches", {"train.stream_data=true", "train.micro_batch=3"}};

INSTANTIATE_TEST_SUITE_P(Ranks, SameResult,
                         testing::Values(std::tuple(kPlain, kCpu), std::tuple(kBuckets, kCpu),
                                         std::tuple(kStreamed, kCpu), std::tuple(kBuckets, kCpuBf16),
                                         std::tuple(kStreamed, kGpu), std::tuple(kBuckets, kGpu),
                                         std::tuple(kPlain, kGpuBf16)),
                         ByName{});

class UnderMpirun : public BackendTest {
 protected:
  Scratch folder_;
};

TEST_P(UnderMpirun, PredictGivesTheSameRowsInOrder) {
  const Job job = load_job(folder_.write("job.yaml", kJob));
  ASSERT_TRUE(succeeded(run_lockstep(folder_, {"train", "job.yaml", "--out", "run", "--set", "train.precision=fp32"})));
  folder_.write_array("input.npy", job.train.input->format().shape, job.train.input->values(0, job.train.examples()));
  const std::vector<float> alone = predict_on(kCpu, job, read_trained(folder_ / "run").weights, job.train);
  for (const int ranks : rank_counts(backend())) {
    const std::string output = fmt::format("output{}.npy", ranks);
    ASSERT_TRUE(succeeded(
        run_lockstep(folder_, {"predict", "run", "--input", "input.npy", "--output", output}, {ranks, backend()})));
    EXPECT_TRUE(is_close(read_array(folder_ / output).values, alone, 1e-5)) << output;
  }
}

TEST_P(UnderMpirun, TheFirstAllReduceStartsBeforeBackwardEnds) {
  const Outcome outcome = run_program(folder_, {"tests/rank_scenarios", "overlap"}, {2, backend()});
  ASSERT_TRUE(succeeded(outcome));
  const std::string marker = "head start ";
  ASSERT_EQ(occurrences(outcome.out, marker), 2) << outcome.out;
  for (const size_t line : {outcome.out.find(marker), outcome.out.rfind(marker)}) {
    double small_buckets = 0;
    double one_bucket = 0;
    ASSERT_TRUE(std::istringstream(outcome.out.substr(line + marker.size())) >> small_buckets >> one_bucket);
    EXPECT_GT(small_buckets, 0);
    EXPECT_LE(one_bucket, 0) << "the measurement sees overlap where there can be none";
  }
}

TEST_P(UnderMpirun, AFailureOnOneRankEndsAllAndIsPrintedOnce) {
  const Outcome outcome = run_program(folder_, {"tests/rank_scenarios", "failure"}, {2, backend()});
  EXPECT_TRUE(failed_once(outcome, kFailure, {"rank 1", "the disk is gone"}));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "run/model.safetensors"));
}

TEST_P(UnderMpirun, AllRanksStreamIfOneMust) {
  const Outcome outcome = run_program(folder_, {"tests/rank_scenarios", "crowded"}, {2, backend()});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_TRUE(contains(outcome.out, "2 keep it\n0 keep it\n"));
}

TEST_P(UnderMpirun, TheSpiralsExampleLearns) {
  // Its 320 steps would take too long on ranks that share a GPU.
  ASSERT_TRUE(succeeded(run_program(folder_, {"examples/spirals", "run"}, {backend().is_gpu() ? 1 : 2, backend()})));
  EXPECT_GT(read_trained(folder_ / "run").metrics.at("valid_accuracy").back(), 0.99);
}

INSTANTIATE_TEST_SUITE_P(Ranks, UnderMpirun, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test
