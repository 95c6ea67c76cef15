// The kernels that a GPU chooses for narrow dense stacks and small convolutions, against the general path.
#include "kernels/core/cards.hpp"
#include "runtime/train/run_report.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

struct PathRow {
  std::string name;
  std::string kernel;  // or part of one, that it must take
  Backend reference;   // that rounds where the kernel does, so that both tip the same ReLUs and maxima
  std::function<Job()> job;
};

// Two steps, the second of them short.
Job job_of(Shape input, int batch, std::vector<Layer> layers, const Loss& loss, int outputs) {
  const int examples = batch + batch / 2 + 1;
  input.insert(input.begin(), examples);
  layers.push_back(nn::dense({.units = outputs}));
  const ColumnPtr target = loss.takes_classes ? class_array(examples, outputs)
                                              : random_array({examples, outputs}, Distribution::uniform, 0, 2);
  return {.train = {.input = random_array(input, Distribution::integers, 3, 1),
                    .target = target,
                    .weight = normal_array({examples}, 3)},
          .model = nn::sequential(std::move(layers)),
          .loss = loss,
          .optimizer = {.lr = 1e-3F},
          .settings = {.batch = batch, .epochs = 1, .precision = Precision::bf16}};
}

PathRow stack(const std::string& name, int batch, int inputs, const std::vector<int>& widths, const Layer& between,
              const Loss& loss, int outputs, const std::string& kernel = "RowTiles") {
  std::vector<Layer> layers;
  for (const int width : widths) layers.insert(layers.end(), {nn::dense({.units = width}), between});
  return {name, kernel, kCpuBf16, [=] { return job_of({inputs}, batch, layers, loss, outputs); }};
}

PathRow first_layer(const std::string& name, const Shape& image, const nn::Conv2dOptions& convolution, Activation kind,
                    const nn::PoolOptions& pooling) {
  const std::vector layers{nn::conv2d(convolution), nn::activation(kind), nn::max_pool(pooling), nn::flatten()};
  return {name, "PooledConvolution", kCpu, [=] { return job_of(image, 37, layers, nn::softmax_cross_entropy(), 5); }};
}

std::vector<PathRow> path_rows() {
  const Layer tanh = nn::activation(Activation::tanh);
  const Layer gelu = nn::activation(Activation::gelu);
  const Layer dropping = nn::sequential({nn::activation(Activation::silu), nn::dropout(0.25F)});
  const Layer block = nn::residual({{nn::dense({.units = 48, .bias = false}), tanh}});
  return {
      stack("events", 5000, 28, {128, 128, 128}, nn::relu(), nn::sigmoid_cross_entropy(), 1),
      stack("large_batch", 20001, 16, {64, 24}, tanh, nn::softmax_cross_entropy(), 3, "TileGradient"),
      stack("whole_tiles", 33792, 3, {20, 40, 9}, nn::relu(), nn::sigmoid_cross_entropy(), 1, "TileGradient"),
      stack("tall_without_bias", 9001, 48, {48}, block, nn::mse(), 2, "TileGradient"),
      stack("tall_odd_widths", 4500, 70, {104, 136, 328, 40}, tanh, nn::softmax_cross_entropy(), 11),
      stack("tall_events", 20001, 28, {128, 96}, nn::relu(), nn::sigmoid_cross_entropy(), 1),
      stack("tall_and_wide", 12000, 9, {200, 200}, tanh, nn::mse(), 2),
      stack("odd_widths", 101, 5, {100, 7, 50}, tanh, nn::softmax_cross_entropy(), 3),
      stack("widest", 4300, 10, {256, 256, 200}, gelu, nn::mse(), 2),
      stack("wide_input", 300, 784, {64, 32}, dropping, nn::softmax_cross_entropy(), 10),
      stack("wider_input", 2200, 3000, {72, 136}, tanh, nn::sigmoid_cross_entropy(), 4),
      stack("deep", 50, 48, std::vector(9, 48), block, nn::mse(), 1),
      stack("one_example", 1, 3, {16, 16}, tanh, nn::mse(), 1),
      first_layer("grey", {1, 12, 12}, {.channels = 32, .kernel = 5}, Activation::relu, {.kernel = 2}),
      first_layer("colour_padded", {3, 9, 11}, {.channels = 20, .kernel = 3, .padding = 1}, Activation::tanh,
                  {.kernel = 2}),
      first_layer("strided", {3, 21, 19}, {.channels = 43, .kernel = 7, .stride = 2, .padding = 3, .bias = false},
                  Activation::leaky_relu, {.kernel = 3}),
      first_layer("four_channels", {4, 8, 8}, {.channels = 9, .kernel = 4, .padding = 1}, Activation::tanh,
                  {.kernel = 2}),
      first_layer("five_channels", {5, 8, 9}, {.channels = 16, .kernel = 3}, Activation::tanh, {.kernel = 2}),
      first_layer("large_colour", {3, 68, 68}, {.channels = 8, .kernel = 5}, Activation::tanh, {.kernel = 2}),
      first_layer("dilated", {2, 12, 10}, {.channels = 6, .kernel = {2, 4}, .padding = {0, 2}, .dilation = 2},
                  Activation::identity, {.kernel = {1, 2}, .stride = 3}),
  };
}

using FusedPath = TableTest<PathRow>;

TEST_P(FusedPath, MatchesTheGeneralPathAndRepeats) {
  Job job = row().job();
  NamedTensors start = initial_weights(job);
  for (auto& entry : start) {
    for (float& weight : entry.second.values) weight = low_bf16(bf16_pair(weight, 0));
  }
  const Scratch folder;
  job.settings.init_file = folder / "start.safetensors";
  write_safetensors(job.settings.init_file, start);
  const Trained want = train_on(row().reference, job);
  const Trained got = train_on(backend(), job);
  EXPECT_TRUE(is_close(got.metrics.at("loss"), want.metrics.at("loss"), 2e-2));
  EXPECT_TRUE(is_close(change(start, got.weights), change(start, want.weights), 1e-1));
  EXPECT_TRUE(is_close(predict_on(backend(), job, start, job.train), predict_on(kCpu, job, start, job.train), 2e-2));
  EXPECT_TRUE(is_close(train_on(backend(), job).weights, got.weights, 0));
}

INSTANTIATE_TEST_SUITE_P(Layers, FusedPath, testing::Combine(testing::ValuesIn(path_rows()), testing::Values(kGpuBf16)),
                         ByName{});

// Only an output this large keeps its ReLU's signs as bits.
using WideRelu = BackendTest;

TEST_P(WideRelu, PassesGradientsWhereItsOutputIsPositive) {
  const auto with_signs = [](Probe& probe) {
    return sum_all_rows(probe.apply(nn::sequential({nn::dense({.units = 4100}), nn::relu()}), Shape{4100, 3}));
  };
  const auto without = [](Probe& probe) {
    return sum_all_rows(
        activation(Activation::relu, probe.apply(nn::sequential({nn::dense({.units = 4100})}), Shape{4100, 3}) * 1));
  };
  Probe probe(backend(), with_signs);
  EXPECT_EQ(std::ranges::count(probe.tasks(), "PackSigns", &Task::name), 1);
  EXPECT_TRUE(
      is_close(probe.run().gradients, Probe(backend(), without).run().gradients, backend().tolerance(1e-5, 2e-2)));
}

INSTANTIATE_TEST_SUITE_P(Layers, WideRelu, testing::Values(kCpu, kGpuBf16), ByName{});

using FusedPlan = testing::TestWithParam<PathRow>;

TEST_P(FusedPlan, TakesItsKernelAndFitsEachGpu) {
  for (const GpuTraits& traits : {kA100, kA10, GpuTraits{90, 132}}) {
    std::string kernels;
    auto gpu = std::make_unique<FakeGpu>(size_t{1} << 30U, [&](const KernelSource& source) {
      kernels += source.name + source.parts + " ";
      EXPECT_LE(source.shared_bytes, traits.shared_bytes());
    });
    gpu->traits = traits;
    plan_for(std::move(gpu), GetParam().job());
    EXPECT_TRUE(contains(kernels, GetParam().kernel)) << traits.capability;
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, FusedPlan, testing::ValuesIn(path_rows()), ByName{});

TEST(Report, HasItsKernelsCompiledBeforeTrainingAndTakesNoMemoryUntilItsEnd) {
  int stacks = 0;
  auto gpu = std::make_unique<FakeGpu>(
      size_t{1} << 30U, [&](const KernelSource& source) { stacks += source.name == "RowTiles" ? 1 : 0; });
  gpu->traits = {90, 132};
  const Rank rank(lone_world(), std::move(gpu), nullptr);
  const Job job = path_rows().front().job();
  Plan plan(rank, job);
  const size_t bytes = plan.device_bytes();
  EXPECT_EQ(stacks, 1);
  foresee_report(plan.replica());
  EXPECT_EQ(stacks, 2);
  EXPECT_EQ(plan.device_bytes(), bytes);
}

}  // namespace
}  // namespace lockstep::test
