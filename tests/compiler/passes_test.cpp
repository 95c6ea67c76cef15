// Each pass, on against off, on a model that it changes.
#include "runtime/compiler/passes/passes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "runtime/compiler/graph/maps.hpp"
#include "runtime/compiler/passes/verifier.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

struct Row {
  std::string name;  // of the pass
  Shape input;       // the batch first
  std::vector<Layer> layers;
  bool needs_gpu = false;  // and bf16
  int classes = 3;
};

Layer dense(int units, bool bias = true) { return nn::dense({.units = units, .bias = bias}); }

Layer conv(int channels, int kernel) {
  return nn::conv2d({.channels = channels, .kernel = kernel, .padding = kernel / 2, .bias = false});
}

std::vector<Row> table() {
  const Layer norm = nn::batch_norm(), relu = nn::relu(), tanh = nn::activation(Activation::tanh);
  const Layer pool = nn::max_pool({.kernel = 2}), mean = nn::global_avg_pool();
  const Layer scores{
      "scores", [](const Scope&, const Flow& flow) { return flow.with(matmul(flow.values, transpose(flow.values))); }};
  const Shape images{6, 3, 8, 8}, features{24, 300};  // too wide for a dense stack
  const std::vector projection{conv(8, 3), nn::residual({{conv(8, 3), norm}, {conv(8, 1), norm}}), relu, mean};
  const std::vector bottleneck{conv(64, 1), norm, relu, conv(256, 1), norm, relu, mean};
  const std::vector grouped{nn::conv2d({.channels = 8, .kernel = 3}), nn::group_norm({2}),
                            nn::activation(Activation::silu), mean};
  const std::vector block{dense(300), nn::residual({{nn::layer_norm(), dense(300)}}), nn::layer_norm()};
  return {
      {"pool_before_activation", images, {nn::conv2d({.channels = 8, .kernel = 3}), tanh, pool, mean}},
      {"keep_relu_signs", {4100, 3}, {dense(4100), relu}},
      {"relu_after_product", features, {dense(300), relu}},
      {"add_after_batch_norm", images, projection},
      {"relu_after_batch_norm", images, {conv(8, 3), norm, relu, mean}},
      {"pool_after_batch_norm", images, {conv(8, 3), norm, relu, pool, mean}},
      {"bias_into_group_norm", images, grouped},
      {"activation_after_group_norm", images, grouped},
      {"fold_transposes", {6, 5, 4}, {dense(8), scores, nn::sequence_mean()}},
      {"join_copies", images, {conv(4, 3), nn::flatten()}},
      {"pair_batch_norm_gradients", images, projection},
      {"relu_into_batch_norm_gradient", images, {conv(8, 3), norm, relu, pool, projection[1], relu, mean}},
      {"recompute_around_norms", {16, 8, 32, 32}, bottleneck, true},
      {"fuse_convolutions_with_norms", {16, 8, 32, 32}, bottleneck, true},
      {"merge_maps", features, {dense(300), tanh, nn::dropout(0.5F)}},
      {"fuse_dense_stacks", {200, 16}, {dense(32), tanh, dense(24), tanh}, true},
      {"add_before_layer_norm", features, block},
      {"add_after_layer_norm_gradient", features, block},
      {"gelu_after_product", features, {dense(300), nn::activation(Activation::gelu), dense(300)}, true},
      {"sum_rows_in_passing", features, block},
      {"recompute_activations", features, std::vector(6, nn::sequential(block))},
      {"overwrite_spent_inputs", features, {tanh}, false, 1024},
      {"interleave_communication", {8, 16}, std::vector(4, nn::sequential({dense(300, false), norm, tanh}))},
  };
}

// One step of plain SGD at a rate of 1, so that the weights change by their gradients.
Job job_of(const Row& row, std::set<std::string> skipped) {
  const auto batch = static_cast<int>(row.input.front());
  std::vector<Layer> layers = row.layers;
  layers.push_back(dense(row.classes));
  Job job{.train = {.input = normal_array(row.input), .target = class_array(batch, row.classes)},
          .model = nn::sequential(layers),
          .loss = nn::softmax_cross_entropy(),
          .optimizer = {.lr = 1},
          .settings = {.batch = batch, .steps = 1, .precision = Precision::bf16}};
  job.settings.recompute = row.name == "recompute_activations";
  job.settings.bucket_mb = row.name == "interleave_communication" ? 0.1F : 0;
  job.settings.skip_passes = std::move(skipped);
  return job;
}

// The kernels of a step on the first of `ranks`, and where they read and write.
std::vector<std::string> plan_of(std::unique_ptr<Device> device, const Job& job, int ranks) {
  auto link = ranks > 1 ? make_emulated_communicator(*device, kNvLink, ranks) : nullptr;
  const Rank rank(lone_world(), std::move(device), std::move(link));
  Plan plan(rank, job);
  std::vector<std::string> kernels;
  for (const Task& task : plan.step().final_program().tasks()) {
    std::string& kernel = kernels.emplace_back(task.name);
    for (const auto* places : {&task.reads, &task.writes}) {
      for (const Place& place : *places) kernel += fmt::format(" {} of {}", place.offset, place.region->bytes);
    }
  }
  return kernels;
}

std::unique_ptr<Device> h100() {
  auto gpu = std::make_unique<FakeGpu>(size_t{1} << 36U);
  gpu->traits = {90, 132};
  return gpu;
}

TEST(Passes, EachHasARow) {
  std::vector<std::string> names;
  std::ranges::transform(table(), std::back_inserter(names), &Row::name);
  EXPECT_EQ(names, pass_names());
}

using PassPlan = testing::TestWithParam<Row>;

TEST_P(PassPlan, Changes) {
  Job on = job_of(GetParam(), {}), off = job_of(GetParam(), {GetParam().name});
  const int ranks = GetParam().name == "interleave_communication" ? 2 : 1;
  EXPECT_NE(plan_of(h100(), on, ranks), plan_of(h100(), off, ranks));
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    on.settings.precision = off.settings.precision = precision;
    EXPECT_EQ(plan_of(make_cpu_device(1), on, ranks) == plan_of(make_cpu_device(1), off, ranks), GetParam().needs_gpu);
  }
}

// The verifier judges them.
TEST_P(PassPlan, HoldsWithAnyOthersLeftOut) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::set<std::string> skipped;
    std::ranges::sample(pass_names(), std::inserter(skipped, skipped.end()), 3 + 3 * seed, std::mt19937(seed));
    EXPECT_NO_THROW(plan_of(h100(), job_of(GetParam(), skipped), 2)) << fmt::to_string(fmt::join(skipped, ", "));
  }
}

INSTANTIATE_TEST_SUITE_P(Compiler, PassPlan, testing::ValuesIn(table()), ByName{});

using PassResults = TableTest<Row>;

TEST_P(PassResults, AreThoseWithoutIt) {
  const Job on = job_of(row(), {}), off = job_of(row(), {row().name});
  const NamedTensors start = initial_weights(on);
  const double tolerance = backend().tolerance(1e-4, 5e-2);
  EXPECT_TRUE(is_close(change(start, train_on(backend(), on).weights), change(start, train_on(backend(), off).weights),
                       tolerance));
  EXPECT_TRUE(
      is_close(predict_on(backend(), on, start, on.train), predict_on(backend(), off, start, off.train), tolerance));
}

std::vector<std::tuple<Row, Backend>> wherever_they_run() {
  std::vector<std::tuple<Row, Backend>> cases;
  for (const Row& row : table()) {
    if (row.name == "interleave_communication") continue;  // it takes several ranks
    cases.emplace_back(row, kGpuBf16);
    if (!row.needs_gpu) cases.insert(cases.end(), {{row, kGpu}, {row, kCpu}, {row, kCpuBf16}});
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Compiler, PassResults, testing::ValuesIn(wherever_they_run()), ByName{});

constexpr const char* kJob = R"(
data:
  train: {input: {random: normal, shape: [8, 16]}, target: {random: integers, below: 3, shape: [8]}}
model: [repeat: {times: 4, body: [dense: {units: 300, bias: false}, batch_norm, tanh]}, dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.1}}
train: {batch: 8, steps: 2, bucket_mb: 0.1}
)";

using PassesOnRanks = BackendTest;

TEST_P(PassesOnRanks, InterleavingKeepsEveryBit) {
  const Scratch folder;
  folder.write("job.yaml", kJob);
  ASSERT_TRUE(succeeded(run_lockstep(folder, {"train", "job.yaml", "--out", "on"}, {2, backend()})));
  ASSERT_TRUE(succeeded(run_lockstep(
      folder, {"train", "job.yaml", "--out", "off", "--set", "train.skip_passes=[interleave_communication]"},
      {2, backend()})));
  EXPECT_EQ(read_trained(folder / "on").weights, read_trained(folder / "off").weights);
}

INSTANTIATE_TEST_SUITE_P(Compiler, PassesOnRanks, every_device(), ByName{});

// Nothing would write the padding of the GELU's rows.
TEST(Passes, LeaveTheGeluOutOfAProductThatDoesNotFillItsRows) {
  for (const int units : {300, 304}) {
    const Layer computed{"computed", [units](const Scope& scope, const Flow& flow) {
                           const Value weight = scope.parameter("weight", {units, 300}, Initializer::uniform(1));
                           const Value bias = scope.parameter("bias", {units}, Initializer::uniform(1));
                           return flow.with(activation(Activation::gelu, linear(flow.values, weight * 2, bias)));
                         }};
    Job job = job_of({"computed", {24, 300}, {computed}}, {});
    job.settings.freeze = {"0.*"};
    const std::string kernels = fmt::to_string(fmt::join(plan_of(h100(), job, 1), "\n"));
    EXPECT_EQ(occurrences(kernels, "+gelu"), units == 304 ? 1 : 0) << kernels;
  }
}

TEST(Passes, AreSkippedByTheirNamesAlone) {
  const Scratch folder;
  const auto file = folder.write("job.yaml", kJob);
  EXPECT_EQ(load_job(file, {"train.skip_passes=[merge_maps, join_copies]"}).settings.skip_passes,
            (std::set<std::string>{"join_copies", "merge_maps"}));
  for (const std::string& refusal : {refusal_of([&] { load_job(file, {"train.skip_passes=[fusion]"}); }),
                                     refusal_of([] { plan_for(h100(), job_of(table().front(), {"fusion"})); })}) {
    EXPECT_TRUE(contains(refusal, "train.skip_passes"));
    for (const std::string& name : pass_names()) EXPECT_TRUE(contains(refusal, name));
  }
}

TEST(Verifier, FindsKernelsOutOfOrderAndBuffersThatDoNotFit) {
  KernelGraph graph({});
  const Buffer first = emit::full(graph, {DType::f32, {4, 8}}, 1);
  emit::copy(first);
  EXPECT_NO_THROW(verify(graph, "a test"));
  std::ranges::reverse(graph.nodes());
  EXPECT_ANY_THROW(verify(graph, "a test"));
  std::ranges::reverse(graph.nodes());
  for (const Spec& wrong : {Spec{DType::f32, {3, 8}}, Spec{DType::i32, {4, 8}}}) {
    graph.storage(first).spec = wrong;
    EXPECT_ANY_THROW(verify(graph, "a test"));
  }
}

TEST(Verifier, FindsOperationsOutOfOrderAndResultsThatDoNotFit) {
  Graph graph({});
  const Value x = full(graph, {DType::f32, {4, 8}}, 1), other = full(graph, {DType::f32, {3, 8}}, 1);
  const Value y = exp(x), later = exp(y);
  EXPECT_NO_THROW(verify(graph, 0, "a test"));
  for (const Value wrong : {later, other}) {
    const_cast<Operation&>(y.producer()).operands = {wrong};
    EXPECT_ANY_THROW(verify(graph, 0, "a test"));
  }
}

}  // namespace
}  // namespace lockstep::test
