// NVRTC needs no GPU, so any CUDA build can check the GPU's side of every kernel.
#include <set>
#include <thread>

#include "kernels/cuda/compiler.hpp"
#include "kernels/cuda/parsing_turn.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// For sequences [8, 4, 5], to [8, 4, 3].
Flow through_general_operations(const Scope& scope, const Flow& flow) {
  const Value x = scope.apply(nn::dense({.units = 5}), "dense", flow).values;
  const Value scores = matmul(x, transpose(x)) + max(x, {2}, true);
  const Value numbers = reshape(arange(x.graph(), 12), {4, 3});
  const Value part = slice(slice(scores, 2, 0, 3), 1, 0, 4, 2);
  const Value y = concatenate({part, part - max(part, {1}, true)}, 1);
  return flow.with(
      where(equal(remainder(numbers, numbers + 1), numbers), power(abs(y), sin(y)), maximum(erf(y), rsqrt(y))));
}

// Between them, these must use every kernel body.
std::vector<Job> representative_jobs() {
  const DataSet images{.input = normal_array({8, 8, 8, 8}), .target = class_array(8, 10)};
  const DataSet sequences{
      .input = normal_array({8, 4, 5}), .target = normal_array({8, 4, 3}), .length = class_array(8, 5)};
  const Layer slice{"slice",
                    [](const Scope&, const Flow& flow) { return flow.with(slice_columns(flow.values, 1, 3)); }};
  const DataSet tokens{.input = random_array({8, 4}, Distribution::integers, 9, 1), .target = class_array(8, 2)};
  const auto recurrent = [&](int vocabulary, const nn::RecurrentOptions& options) {
    return Job{.train = tokens,
               .model = nn::sequential({nn::embedding({vocabulary, 8}), nn::recurrent(options), nn::sequence_mean(),
                                        nn::dense({.units = 2})}),
               .loss = nn::softmax_cross_entropy(),
               .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16}};
  };
  const auto augmented = [&](Crop crop) {
    return Job{.train = images,
               .model = nn::sequential({nn::flatten(), nn::dense({.units = 10})}),
               .loss = nn::softmax_cross_entropy(),
               .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16},
               .augmentation = {.crop = crop, .padding = 2, .flip = 0.5F}};
  };
  const auto transformer = [&](int heads, int hidden) {
    Job job = recurrent(9, {});
    job.model = nn::sequential({nn::embedding({9, 64}), nn::positions(4),
                                nn::residual({{nn::layer_norm(), nn::attention({heads, heads == 1})}}),
                                nn::layer_norm(), nn::dense({.units = hidden}), nn::activation(Activation::gelu),
                                nn::dense({.units = 2}), nn::sequence_mean()});
    return job;
  };
  const auto tall = [](int width) {
    return Job{.train = {.input = normal_array({8000, 2}), .target = class_array(8000, 3)},
               .model = nn::sequential({nn::dense({.units = width}), nn::relu(), nn::dense({.units = 3})}),
               .loss = nn::softmax_cross_entropy(),
               .settings = {.batch = 8000, .epochs = 1, .precision = Precision::bf16}};
  };
  const DataSet photos{.input = normal_array({8, 3, 200, 200}), .target = class_array(8, 64)};
  const Layer widening = nn::conv2d({.channels = 256, .kernel = 1, .bias = false});
  return {
      recurrent(9, {.cell = CellKind::gru_reset_before, .units = 300, .stateful = true}),
      recurrent(1000, {.cell = CellKind::lstm, .units = 1000}),
      recurrent(9, {.cell = CellKind::gru, .units = 1}),
      {.train = {.input = normal_array({4096, 2}), .target = class_array(4096, 2)},
       .model = nn::sequential({nn::dense({.units = 4096}), nn::relu(), nn::dense({.units = 1})}),
       .loss = nn::mse(),
       .settings = {.batch = 4096, .epochs = 1, .precision = Precision::bf16}},
      {.train = {.input = normal_array({8, 3, 8, 8}), .target = class_array(8, 10)},
       .model = nn::sequential({nn::conv2d({.channels = 6, .kernel = 3, .padding = 1}), nn::relu(),
                                nn::max_pool({.kernel = 2}), nn::flatten(), nn::dense({.units = 20}), nn::relu(),
                                nn::dense({.units = 10})}),
       .loss = nn::softmax_cross_entropy(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16}},
      {.train = images,
       .model = nn::sequential({nn::conv2d({.channels = 8, .kernel = 1}), nn::conv2d({.channels = 6, .kernel = 3}),
                                nn::conv2d({.channels = 4, .kernel = 1, .groups = 2}), nn::max_pool({.kernel = 2}),
                                nn::flatten(), nn::dropout(0.5F), nn::dense({.units = 10})}),
       .loss = nn::softmax_cross_entropy(),
       .optimizer = Optimizer::of(OptimizerKind::adamw),
       .schedule = {.kind = ScheduleKind::cosine},
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16}},
      {.train = sequences,
       .valid = sequences,
       .model = nn::sequential({nn::dense({.units = 6}), nn::activation(Activation::gelu), slice, nn::softmax()}),
       .loss = nn::mse(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::fp32, .clip_norm = 1}},
      {.train = sequences,
       .model = {"general", through_general_operations},
       .loss = nn::mse(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16}},
      {.train = images,
       .model = nn::sequential({nn::conv2d({.channels = 8, .kernel = 1}), nn::batch_norm(), nn::relu(), nn::flatten(),
                                nn::dense({.units = 10})}),
       .loss = nn::softmax_cross_entropy(),
       .optimizer_groups = {{{"4.*"}, 0.1F}},
       .schedule = {.kind = ScheduleKind::wsd, .min_factor = 0.1F},
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16, .freeze = {"1.*"}, .ema = 0.9F}},
      {.train = {.weight = normal_array({8}),
                 .inputs = {{"steps", sequences.input, sequences.length}, {"vector", normal_array({8, 3})}},
                 .targets = {{"each", sequences.target}, {"whole", class_array(8, 2)}}},
       .model = nn::blocks({{"each", {"steps", "vector"}, {nn::dense({.units = 3})}},
                            {"whole", {"each"}, {nn::sequence_mean(), nn::dense({.units = 2})}}}),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16},
       .heads = {{"each", nn::mse()}, {"whole", nn::softmax_cross_entropy()}}},
      {.train = images,
       .model = nn::sequential({nn::upsample({2, Interpolation::bilinear}),
                                nn::conv_transpose2d({.channels = 6, .kernel = 2, .stride = 2}), nn::group_norm({2}),
                                nn::activation(Activation::silu), nn::upsample(), nn::patches({4, 10}),
                                nn::group_norm({2}), nn::rms_norm(), nn::sequence_max()}),
       .loss = nn::softmax_cross_entropy(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16}},
      // Tall tiles, with the weights' gradients on chip and off.
      tall(24),
      tall(200),
      augmented(Crop::padded),
      augmented(Crop::resized),
      {.train = {.input = images.input, .target = normal_array({8, 8, 8, 8})},
       .model = nn::conv2d({.channels = 8, .kernel = 1}),
       .loss = nn::mse(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16},
       .augmentation = {.crop = Crop::resized, .flip = 0.5F, .mixup = 1, .cutmix = 1}},
      {.train = {.input = normal_array({8, 2}), .target = class_array(8, 3)},
       .model = nn::dense({.units = 3}),
       .loss = nn::softmax_cross_entropy(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16},
       .augmentation = {.mixup = 0.2F}},
      transformer(1, 1 << 18),
      transformer(16, 8),
      {.train = photos,
       .valid = photos,
       .model = nn::sequential({nn::conv2d({.channels = 64, .kernel = 7, .stride = 2}), nn::batch_norm(), nn::relu(),
                                nn::max_pool({.kernel = 2}), widening, nn::batch_norm(), nn::global_avg_pool()}),
       .loss = nn::softmax_cross_entropy(),
       .settings = {.batch = 8, .epochs = 1, .precision = Precision::bf16}},
  };
}

std::set<std::string> declared_bodies() {
  const std::string marker = "kName = \"";
  std::set<std::string> names;
  for (const EmbeddedFile& file : embedded_kernel_files()) {
    const std::string text = file.text;
    for (size_t at = text.find(marker); at != std::string::npos; at = text.find(marker, at)) {
      at += marker.size();
      names.insert(text.substr(at, text.find('"', at) - at));
    }
  }
  return names;
}

TEST(ParsingTurns, GoToTheLongestFirst) {
  std::vector<size_t> order;
  std::vector<std::jthread> threads;
  {
    const ParsingTurn first(0);
    for (const size_t length : {2, 9, 2, 5}) {
      threads.emplace_back([&order, length] {
        const ParsingTurn turn(length);
        order.push_back(length);
      });
    }
    EXPECT_TRUE(eventually([&] { return ParsingTurn::waiting() == threads.size(); }));
  }
  threads.clear();
  EXPECT_EQ(order, (std::vector<size_t>{9, 5, 2, 2}));
}

using Nvrtc = testing::TestWithParam<int>;

TEST_P(Nvrtc, CompilesEveryKernelOfRepresentativeJobs) {
  std::set<std::pair<std::string, std::vector<unsigned>>> seen;
  std::set<std::string> compiled;
  const auto compile = [&](const KernelSource& source) {
    if (!seen.emplace(source.name + source.parts, source.words).second) return;
    EXPECT_NE(compile_kernel(source, {GetParam()}).find(entry_name(source)), std::string::npos) << source.name;
    compiled.insert(source.name);
  };
  for (const Job& job : representative_jobs()) {
    auto gpu = std::make_unique<FakeGpu>(size_t{1} << 30U, compile);
    gpu->traits = {GetParam(), 132};
    plan_for(std::move(gpu), job);
  }
  // Several ranks: small buckets on a slow link, so that some are late; then shards, sent as bf16.
  Job job = representative_jobs()[1];
  job.settings.bucket_mb = 1;
  job.settings.link = {0, 100};
  for (const bool sharded : {false, true}) {
    if (sharded) job.model = nn::sequential({job.model, nn::batch_norm()});
    job.settings.shard_optimizer = job.settings.bf16_gradients = sharded;
    auto gpu = std::make_unique<FakeGpu>(size_t{1} << 30U, compile);
    gpu->traits = {GetParam(), 132};
    auto link = make_emulated_communicator(*gpu, kEthernet, 3);
    const Rank rank(lone_world(), std::move(gpu), std::move(link));
    const Plan plan(rank, job);
  }
  std::set<std::string> expected = declared_bodies();
  if (GetParam() != 90) expected.erase("PersistentSweep");
  if (GetParam() != 90) expected.erase("HopperAttendGradient");
  if (GetParam() != 90) std::erase_if(expected, [](const std::string& name) { return name.starts_with("Convolve"); });
  EXPECT_EQ(compiled, expected);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Nvrtc, testing::Values(80, 90), testing::PrintToStringParamName());

}  // namespace
}  // namespace lockstep::test
