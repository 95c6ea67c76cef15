// Tensors of more than 2^31 elements. They are planned for, and never allocated.
#include <algorithm>
#include <array>

#include "kernels/attention/attention.hpp"
#include "kernels/convolution/convolution.hpp"
#include "kernels/matmul/matmul.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// Expects of each kernel what its engine needs.
class VastGpu : public FakeGpu {
 public:
  VastGpu() : FakeGpu(size_t{1} << 42U) { traits = {90, 132}; }

  Kernel prepare(const KernelSource& source) override {
    EXPECT_GT(source.blocks, 0) << source.name;
    return {};
  }
  Kernel prepare(const MatmulProblem& p) override {
    for (const MatmulOperand& operand : {p.a, p.b, p.c}) {
      EXPECT_GT(operand.pitch, 0);
      EXPECT_GE(std::min(operand.offset, operand.group_stride), 0);
    }
    return {};
  }
  Kernel prepare(const ConvolutionProblem& p) override {
    EXPECT_LE(int64_t{p.batch} * p.window.height.input * p.window.width.input * std::max(p.channels, p.filters),
              kLargestCount);
    return {};
  }
  Kernel prepare(const AttentionProblem& p) override {
    EXPECT_LE(int64_t{p.shape.projected().rows} * p.shape.projected().pitch, kLargestCount);
    return {};
  }
};

struct LargeRow {
  std::string name;
  Shape input;  // the batch first
  std::vector<Layer> layers;
};

Job large_job_of(const LargeRow& row) {
  const auto batch = static_cast<int>(row.input.front());
  std::vector<Layer> layers = row.layers;
  layers.push_back(nn::dense({.units = 2}));
  return {.train = {.input = normal_array(row.input), .target = class_array(batch, 2)},
          .model = nn::sequential(layers),
          .loss = nn::softmax_cross_entropy(),
          .settings = {.batch = batch, .steps = 1, .precision = Precision::bf16}};
}

std::vector<LargeRow> large_rows() {
  const auto dense = [](int units) { return nn::dense({.units = units}); };
  const auto conv = [](int channels) { return nn::conv2d({.channels = channels, .kernel = 3, .padding = 1}); };
  const Layer scores{"scores", [](const Scope&, const Flow& flow) {
                       return flow.with(softmax(matmul(flow.values, transpose(flow.values))));
                     }};
  const Layer mean = nn::sequence_mean();
  return {
      {"dense", {70'000, 1}, {dense(70'000), nn::relu(), nn::dropout(0.5F), nn::softmax()}},
      {"convolution",
       {9, 1, 512, 512},
       {conv(8), nn::relu(), conv(1024), nn::batch_norm(), nn::relu(), nn::max_pool({.kernel = 2}),
        nn::global_avg_pool()}},
      {"flatten",
       {9, 1, 512, 512},
       {conv(1024), nn::flatten(), nn::softmax(),
        Layer{"sum", [](const Scope&, const Flow& flow) { return flow.with(sum_columns(flow.values)); }}}},
      {"attention", {1030, 1024, 1}, {dense(1024), nn::layer_norm(), nn::attention({16}), nn::attention({8}), mean}},
      {"scores", {2, 50'000, 1}, {dense(8), scores, mean}},
      {"recurrence", {1100, 1024, 1}, {nn::recurrent({.cell = CellKind::lstm, .units = 512}), mean}},
  };
}

using LargeTensors = testing::TestWithParam<LargeRow>;

TEST_P(LargeTensors, ArePlannedWhole) {
  const Rank rank(lone_world(), std::make_unique<VastGpu>(), nullptr);
  const Job job = large_job_of(GetParam());
  Plan plan(rank, job);
  size_t largest = 0;
  for (const Task& task : plan.step().final_program().tasks()) {
    for (const Place& place : task.writes) largest = std::max(largest, place.bytes);
  }
  EXPECT_GT(largest / size_of(DType::bf16), size_t{1} << 31U);
}

INSTANTIATE_TEST_SUITE_P(Compiler, LargeTensors, testing::ValuesIn(large_rows()), ByName{});

TEST(TensorLimits, AreRefusedByName) {
  const auto refusal = [](const Shape& shape) { return refusal_of([&] { Spec{DType::bf16, shape}.check_size(); }); };
  EXPECT_EQ(refusal({2'000'000'000, 8}), "accepted");
  EXPECT_EQ(refusal({8, 2'000'000'000}), "accepted");
  EXPECT_TRUE(contains(refusal({200'000, 100'000}), "16000000000 elements;"));
  EXPECT_TRUE(contains(refusal({1, 2'000'000'001}), "along the last axis"));
  EXPECT_TRUE(contains(refusal({50'000, 50'000, 1}), "2000000000 rows"));
  EXPECT_TRUE(contains(refusal({1'500'000'000, 9}), "padded"));
  const LargeRow vast_image{"", {1, 8, 512, 512}, {nn::conv2d({.channels = 8192, .kernel = 1}), nn::global_avg_pool()}};
  EXPECT_TRUE(
      contains(refusal_of([&] { plan_for(std::make_unique<VastGpu>(), large_job_of(vast_image)); }), "one image"));
}

// Notes each turn's examples, and how far each buffer has moved.
using Turn = std::array<int64_t, 4>;

class NotingGpu : public FakeGpu {
 public:
  NotingGpu() : FakeGpu(0) {}
  using FakeGpu::prepare;
  Kernel prepare(const ConvolutionProblem& p) override {
    return {[this, batch = p.batch](const Call& call) {
      const auto moved = [&](int buffer) { return call.buffers.as<char>(buffer) - &start; };
      turns.push_back({batch, moved(0), moved(1), moved(2)});
    }};
  }

  char start = 0;
  std::vector<Turn> turns;
};

TEST(ConvolutionInTurns, MovesOnThroughTheBatchAndLeavesAPartOfTheFiltersGradientEachTime) {
  const WindowAxis axis{1024, 1, 1, 0, 1};
  const auto turns_for = [&](ConvolutionResult result) {
    NotingGpu gpu;
    const ConvolutionRoutine routine({result, {axis, axis}, 7, 8, 512, 1, DType::bf16});
    routine.prepare(gpu).run({{{&gpu.start, &gpu.start, &gpu.start}}});
    return gpu.turns;
  };
  constexpr int64_t kImages = 3LL * 1024 * 1024 * 8 * 2, kOutputs = kImages * 64, kFilter = 8 * 512 * 2;
  EXPECT_EQ(turns_for(ConvolutionResult::output),
            (std::vector<Turn>{{3, 0, 0, 0}, {3, kImages, 0, kOutputs}, {1, 2 * kImages, 0, 2 * kOutputs}}));
  EXPECT_EQ(turns_for(ConvolutionResult::image).back(), (Turn{1, 0, 2 * kOutputs, 2 * kImages}));
  EXPECT_EQ(turns_for(ConvolutionResult::filter).back(), (Turn{1, 2 * kImages, 2 * kOutputs, 2 * kFilter}));
}

}  // namespace
}  // namespace lockstep::test
