// Attention's engines at the sizes of their tiles, a block's fusions, tied weights and recomputation.
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

int count_tasks(const std::vector<Task>& tasks, const std::string& name) {
  return static_cast<int>(std::ranges::count_if(tasks, [&](const Task& task) { return task.name.starts_with(name); }));
}

void expect_parity(const Backend& backend, const Probe::Trace& trace) {
  const Reading want = Probe(kCpu, trace, {.fused = false}).run();
  Probe probe(backend, trace);
  const Reading got = probe.run();
  const double tolerance = backend.tolerance(1e-5, 2e-2);
  EXPECT_TRUE(is_close(got.output, want.output, tolerance));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, tolerance));
  EXPECT_TRUE(is_close(probe.run().gradients, got.gradients, 0));
}

struct Heads {
  std::string name;
  int steps, heads, size;
  bool causal;
};

using Engines = TableTest<Heads>;

TEST_P(Engines, MatchTheCpuAndRepeat) {
  expect_parity(backend(), [heads = row()](Probe& probe) {
    const auto steps = static_cast<float>(heads.steps);
    const Value lengths = probe.constant({DType::i32, {4, 1}}, {steps, 0, std::ceil(steps * 0.6F), 1});
    return attend(probe.input({4, heads.steps, 3LL * heads.heads * heads.size}) * 3, lengths, heads.heads,
                  heads.causal);
  });
}

const std::vector<Heads> kHeads{
    {"whole_tiles_causal", 384, 3, 64, true},
    {"whole_tiles", 256, 2, 64, false},
    {"part_tiles_causal", 203, 2, 64, true},
    {"part_tiles", 131, 2, 64, false},
    {"short", 5, 3, 64, true},
    {"narrow", 70, 3, 8, false},
    {"wide_causal", 150, 2, 128, true},
    {"wide", 150, 1, 128, false},
    {"uneven", 128, 2, 40, true},
    {"odd", 40, 2, 5, false},
    {"very_wide", 9, 1, 200, true},
};
INSTANTIATE_TEST_SUITE_P(Attention, Engines,
                         testing::Combine(testing::ValuesIn(kHeads), testing::Values(kGpu, kGpuBf16)), ByName{});

Layer feed_forward(int width) {
  return nn::residual({{nn::layer_norm(), nn::dense({.units = 2 * width}), nn::activation(Activation::gelu),
                        nn::dense({.units = width})}});
}

using Transformer = BackendTest;

// Narrower layers would join a dense stack, and take the sums with them.
TEST_P(Transformer, LayerNormsTakeInTheResidualSumsAndTheBiasGradients) {
  const auto trace = [](Probe& probe) {
    return probe.apply(nn::sequential({feed_forward(188), feed_forward(188), nn::layer_norm()}), Shape{1100, 188});
  };
  expect_parity(backend(), trace);
  const Probe fused(backend(), trace);
  const auto with_buffers = [&](const std::string& name, size_t reads, size_t writes) {
    return std::ranges::count_if(fused.tasks(), [&](const Task& task) {
      return task.name == name && task.reads.size() == reads && task.writes.size() == writes;
    });
  };
  EXPECT_EQ(with_buffers("LayerNorm", 4, 3), 2);
  EXPECT_EQ(with_buffers("LayerNormGradient", 5, 4), 1);
}

TEST_P(Transformer, NormalizesRowsOfAnyWidth) {
  for (const Shape& shape : {Shape{70, 7}, Shape{37, 768}, Shape{21, 4101}})
    expect_parity(backend(), [&](Probe& probe) { return probe.apply(nn::layer_norm(), shape); });
}

TEST_P(Transformer, TheGradientOfWideLogitsTakesTheirPlace) {
  const auto trace = [](Probe& probe) {
    return softmax_cross_entropy(probe.input({3, 33001}) * 9, probe.constant({DType::i32, {3, 1}}, {33000, 0, 4100}),
                                 probe.constant({DType::f32, {3, 1}}, {1.5F, 0, -0.5F}))
        .terms;
  };
  expect_parity(backend(), trace);
  const Probe probe(backend(), trace);
  const Task& loss = *std::ranges::find(probe.tasks(), "SoftmaxLoss", &Task::name);
  EXPECT_TRUE(loss.writes.back().overlaps(loss.reads.front()));
}

INSTANTIATE_TEST_SUITE_P(Layers, Transformer, every_backend(), ByName{});

using LargeGelu = BackendTest;

TEST_P(LargeGelu, JoinsItsProductAndSumsItsBiasGradientInPassing) {
  const auto trace = [](Probe& probe) {
    return probe.apply(
        nn::sequential({nn::dense({.units = 1030}), nn::activation(Activation::gelu), nn::dense({.units = 8})}),
        Shape{8200, 8});
  };
  expect_parity(backend(), trace);
  const Probe probe(backend(), trace);
  EXPECT_EQ(count_tasks(probe.tasks(), "Matmul 8200x1032x8 NT +bias +gelu"), 1);
  EXPECT_EQ(count_tasks(probe.tasks(), "StoreAndSumRows"), 1);
}

INSTANTIATE_TEST_SUITE_P(Layers, LargeGelu, testing::Values(kGpuBf16), ByName{});

constexpr const char* kWriterJob = R"(
data: {train: {text: text.txt, tokens: words, steps: 8}}
model:
  - embedding: {name: words, units: 16}
  - positions: {steps: 8}
  - repeat:
      times: 2
      body:
        - residual: {body: [layer_norm, attention: {heads: 2, causal: true}, dropout: {rate: 0.05}]}
        - residual: {body: [layer_norm, dense: {units: 32}, gelu, dense: {units: 16}]}
  - layer_norm
  - dense: {tie: words}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 0.01}}
train: {batch: 9, steps: 200, init: {normal: 0.1}}
)";

class Writer : public BackendTest {
 protected:
  Writer() {
    std::string text;
    for (int line = 0; line < 30; ++line) text += "one fish two fish red fish blue fish\n";
    folder_.write("text.txt", text);
    folder_.write("job.yaml", kWriterJob);
  }

  Outcome lockstep(const std::vector<std::string>& words, int ranks = 1) {
    return run_lockstep(folder_, words, {ranks, backend()});
  }

  Scratch folder_;
};

// What follows "fish" depends on the word before it.
TEST_P(Writer, ContinuesATextPastItsContext) {
  ASSERT_TRUE(succeeded(lockstep({"train", "job.yaml", "--out", "run"})));
  EXPECT_EQ(lockstep({"generate", "run", "--prompt", "two fish", "--tokens", "14", "--temperature", "0"}).out,
            "two fish red fish blue fish\none fish two fish red fish blue fish\n");
  const NamedTensors weights = read_trained(folder_ / "run").weights;
  EXPECT_TRUE(weights.contains("7.bias") && !weights.contains("7.weight"));
}

TEST_P(Writer, DoesNotGenerateBesideAStatefulLayer) {
  ASSERT_TRUE(succeeded(lockstep({"train", "job.yaml", "--out", "run", "--set", "train.steps=1", "--set",
                                  "model.2={gru: {units: 16, stateful: true}}"})));
  EXPECT_TRUE(failed_once(lockstep({"generate", "run"}), 2, {"layer 1 (positions) needs a window"}));
}

// Untied, a table of this size would travel as rows.
TEST_P(Writer, ATiedTableTrainsAlikeOnAnyNumberOfRanks) {
  const std::vector<std::string> changes{"model.0.embedding.vocab=3000", "train.steps=4", "optimizer={sgd: {lr: 0.3}}",
                                         "train.precision=" + backend().precision_name()};
  std::vector<std::string> words{"train", "job.yaml", "--out", "run"};
  for (const std::string& setting : changes) words.insert(words.end(), {"--set", setting});
  ASSERT_TRUE(succeeded(lockstep(words, 2)));
  const Job job = load_job(folder_ / "job.yaml", changes);
  const NamedTensors start = initial_weights(job);
  EXPECT_TRUE(is_close(change(start, read_trained(folder_ / "run").weights),
                       change(start, train_on(backend(), job).weights), backend().tolerance(1e-4, 3e-2), 1e-3));
}

INSTANTIATE_TEST_SUITE_P(Text, Writer, testing::Values(kCpu, kGpuBf16), ByName{});

TEST(TransformerLayers, RefuseWhatDoesNotFit) {
  const auto refusal = [](std::vector<Layer> layers) {
    layers.insert(layers.begin(), nn::embedding({7, 6}));
    const DataSet tokens{.input = random_array({4, 5}, Distribution::integers, 7, 1),
                         .target = normal_array({4, 5, 6})};
    const Job job{
        .train = tokens, .model = nn::sequential(layers), .loss = nn::mse(), .settings = {.batch = 4, .epochs = 1}};
    return refusal_of([&] { plan_for(make_cpu_device(1), job); });
  };
  EXPECT_TRUE(contains(refusal({nn::attention({.heads = 4})}), "heads (4) must divide the input's 6 features"));
  EXPECT_TRUE(contains(refusal({nn::sequence_mean(), nn::attention({.heads = 2})}), "it needs sequences"));
  EXPECT_TRUE(contains(refusal({nn::dense({.units = 1025}), nn::attention({.heads = 1})}), "the limit of 1024"));
  EXPECT_TRUE(contains(refusal({nn::positions(4)}), "it has 4 steps, but the sequences have 5"));
  EXPECT_TRUE(contains(refusal({nn::dense({.units = 16385}), nn::layer_norm()}), "from 2 to 16384 features"));
  EXPECT_TRUE(contains(refusal({nn::positions(5), nn::tied_dense({"1"})}), "no embedding before it has that name"));
  EXPECT_TRUE(contains(refusal({nn::dense({.units = 3}), nn::tied_dense({"0"})}), "its input has 3 features"));
  EXPECT_TRUE(contains(refusal({nn::tied_dense({"0", 8})}), "it has 8 units"));
}

struct Model {
  std::string name, layers;
  std::string input = "{random: normal, shape: [40, 32, 16]}";
};

using Recompute = TableTest<Model>;

TEST_P(Recompute, RunsMoreKernelsForTheSameBits) {
  const Scratch folder;
  Job job = load_job(folder.write("job.yaml", fmt::format(R"(
data: {{train: {{input: {}, target: {{random: integers, below: 3, shape: [40]}}}}}}
model: [repeat: {{times: 5, body: [{}]}}, flatten, dense: {{units: 3}}]
loss: softmax_cross_entropy
optimizer: adamw
train: {{batch: 32, micro_batch: 16, steps: 3, precision: {}}}
)",
                                                          row().input, row().layers, backend().precision_name())));
  const auto count_kernels = [&] { return Plan(backend().rank(), job).step().final_program().tasks().size(); };
  const size_t kernels = count_kernels();
  const Trained stored = train_on(backend(), job);
  job.settings.recompute = true;
  EXPECT_GT(count_kernels(), kernels);
  EXPECT_TRUE(is_close(train_on(backend(), job).weights, stored.weights, 0));
}

const std::vector<Model> kModels{
    {"transformer",
     "residual: {body: [layer_norm, attention: {heads: 2}, dropout]}, "
     "residual: {body: [layer_norm, dense: {units: 64}, gelu, dense: {units: 16}]}"},
    {"recurrent", "gru: {units: 8, bidirectional: true}, lstm: {units: 16, stateful: true}"},
    {"images", "conv2d: {channels: 8, kernel: 3, padding: 1}, silu, max_pool: {kernel: 3, stride: 1, padding: 1}",
     "{random: normal, shape: [40, 3, 8, 8]}"},
};
INSTANTIATE_TEST_SUITE_P(Layers, Recompute,
                         testing::Combine(testing::ValuesIn(kModels), testing::Values(kCpuBf16, kGpuBf16)), ByName{});

TEST(Recomputation, HalvesTheActivationsOfGpt2) {
  const auto activations = [](const std::string& recompute) {
    auto gpu = std::make_unique<FakeGpu>(size_t{80} << 30U);
    gpu->traits = {90, 132};
    const Rank rank(lone_world(), std::move(gpu), nullptr);
    const Job job = load_job("benchmarks/jobs/gpt2.yaml", {"train.recompute=" + recompute});
    Replica replica(rank, job);
    const TrainingStep step(replica, true);
    return replica.arena->bytes;
  };
  EXPECT_LT(2 * activations("true"), activations("false"));
}

}  // namespace
}  // namespace lockstep::test
