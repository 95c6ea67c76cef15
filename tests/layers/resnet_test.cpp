// The fused kernels of a ResNet against the separate ones.
#include <algorithm>

#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

Layer conv(int channels, int kernel, int stride = 1) {
  return nn::conv2d({.channels = channels, .kernel = kernel, .stride = stride, .padding = kernel / 2, .bias = false});
}

// Stem, identity block and projection block. An odd size leaves the last tile of each convolution short.
Layer resnet(int width) {
  const Layer norm = nn::batch_norm();
  return nn::sequential(
      {conv(width, 7, 2), norm, nn::relu(), nn::max_pool({.kernel = 3, .stride = 2, .padding = 1}),
       nn::residual({{conv(4 * width, 3), norm}, {conv(4 * width, 1), norm}}), nn::relu(),
       nn::residual({{conv(width, 1), norm, nn::relu(), conv(width, 3), norm, nn::relu(), conv(4 * width, 1), norm}}),
       nn::relu(),
       nn::residual({{conv(width, 1), norm, nn::relu(), conv(2 * width, 3, 2), norm}, {conv(2 * width, 1, 2), norm}}),
       nn::relu(), nn::global_avg_pool()});
}

Probe::Trace on_images(const Layer& layer, const Shape& shape) {
  return [=](Probe& probe) {
    const auto count = static_cast<int>(element_count(shape));
    const Value images = probe.constant({DType::f32, shape}, normal_array({count})->values(0, count));
    return probe.apply(layer, Flow{images});
  };
}

int count_of(const Probe& probe, const std::string& kernel) {
  return static_cast<int>(
      std::ranges::count_if(probe.tasks(), [&](const Task& task) { return task.name.starts_with(kernel); }));
}

using ResNet = BackendTest;

TEST_P(ResNet, FusedKernelsMatchSeparateOnes) {
  const Probe::Trace trace = on_images(resnet(5), {3, 19, 22, 3});
  const Reading want = Probe(kCpu, trace, {.fused = false}).run();
  Probe fused(backend(), trace);
  const Reading got = fused.run();
  EXPECT_TRUE(is_close(got.output, want.output, 1e-5));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, 1e-4));
  // Nine norms, of which two pairs share their passes.
  EXPECT_EQ(count_of(fused, "BatchNormalize"), 7);
  EXPECT_EQ(count_of(fused, "BatchNormSums"), 7);
  EXPECT_EQ(count_of(fused, "BatchNormalizePool"), 1);
  EXPECT_EQ(count_of(fused, "Pool") + count_of(fused, "Unpool"), 0);
}

INSTANTIATE_TEST_SUITE_P(Layers, ResNet, every_device(), ByName{});

// In bf16 a rounding may flip a ReLU, so the other side is cuDNN in bf16, which rounds in the same places.
struct ImageSize {
  std::string name;
  int width;
  Shape images;
  int repeated;  // convolutions that are never stored
};

using TiledConvolution = TableTest<ImageSize>;

TEST_P(TiledConvolution, MatchesCudnnAndSeparatePasses) {
  if (backend().rank().device->gpu().capability != 90) GTEST_SKIP() << "tiles need Hopper";
  const Probe::Trace trace = on_images(resnet(row().width), row().images);
  const Reading want = Probe(backend(), trace, {.persistent = false}).run();
  Probe tiled(backend(), trace);
  const Reading got = tiled.run();
  EXPECT_EQ(count_of(tiled, "ConvolveMoments"), 9);
  EXPECT_EQ(count_of(tiled, "ConvolveSums"), 4 + row().repeated);
  EXPECT_EQ(count_of(tiled, "ConvolveGradient"), row().repeated);
  EXPECT_TRUE(is_close(got.output, want.output, 5e-3));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, 1e-1));
  EXPECT_EQ(tiled.run().gradients, got.gradients);
}

// The second gives each team several tiles, and is large enough to be computed again.
INSTANTIATE_TEST_SUITE_P(Layers, TiledConvolution,
                         testing::Values(std::tuple(ImageSize{"small", 64, {3, 37, 42, 3}, 0}, kGpuBf16),
                                         std::tuple(ImageSize{"large", 64, {45, 220, 228, 3}, 2}, kGpuBf16)),
                         ByName{});

using TiledChain = BackendTest;

// Without a ReLU only rounding is left, so this one is held against float32.
TEST_P(TiledChain, MatchesTheCpu) {
  const Layer norm = nn::batch_norm();
  const Layer oblong = nn::conv2d({.channels = 128, .kernel = {2, 3}, .padding = {0, 3}, .dilation = 2, .bias = false});
  const Probe::Trace trace = [&](Probe& probe) {
    return probe.apply(nn::sequential({norm, oblong, norm, conv(128, 3, 2), norm}), Shape{3, 11, 14, 64});
  };
  const Reading want = Probe(kCpu, trace).run();
  const Reading got = Probe(backend(), trace).run();
  EXPECT_TRUE(is_close(got.output, want.output, 1e-2));
  for (const char* name : {"input0", "layer.0.weight", "layer.1.weight", "layer.3.weight", "layer.4.weight"})
    EXPECT_TRUE(is_close(got.gradients.at(name).values, want.gradients.at(name).values, 3e-2)) << name;
}

INSTANTIATE_TEST_SUITE_P(Layers, TiledChain, testing::Values(kCpuBf16, kGpuBf16), ByName{});

using ResNetPrediction = BackendTest;

TEST_P(ResNetPrediction, MatchesTheCpu) {
  const Job job{.train = {.input = normal_array({5, 3, 37, 42}), .target = normal_array({5, 128})},
                .model = resnet(64),
                .loss = nn::mse(),
                .settings = {.batch = 3, .epochs = 1}};
  const NamedTensors weights = train_on(kCpu, job).weights;
  EXPECT_TRUE(is_close(predict_on(backend(), job, weights, job.train), predict_on(kCpu, job, weights, job.train),
                       backend().tolerance(1e-5, 2e-2)));
}

INSTANTIATE_TEST_SUITE_P(Layers, ResNetPrediction, testing::Values(kGpu, kGpuBf16), ByName{});

using FewChannels = BackendTest;

// A GPU takes this through bands in bf16.
TEST_P(FewChannels, WithAStrideMatchTheCpu) {
  const Probe::Trace trace =
      on_images(nn::conv2d({.channels = 8, .kernel = {7, 4}, .stride = {2, 3}, .padding = {3, 1}}), {2, 13, 11, 3});
  const Reading want = Probe(kCpu, trace).run();
  const Reading got = Probe(backend(), trace).run();
  EXPECT_TRUE(is_close(got.output, want.output, 1e-2));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, 1e-2));
}

INSTANTIATE_TEST_SUITE_P(Layers, FewChannels, testing::Values(kGpuBf16), ByName{});

}  // namespace
}  // namespace lockstep::test
