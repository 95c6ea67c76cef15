// A real GPU behind a driver and a cuDNN that refuse. The linker sends the product's calls through the wrappers here.
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <map>
#include <optional>
#include <utility>

#include "kernels/cuda/compiler.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/training.hpp"

namespace {

struct Limits {
  std::optional<cudnnBackendDescriptorType_t> refused_descriptor{};
  bool refuses_first_execution = false;
  unsigned largest_cluster = 16;
  bool has_room_for_grids = true;
};

Limits limits;
int refusals = 0;

template <class Status>
Status counted(Status status) {
  ++refusals;
  return status;
}

bool has_large_cluster(const cudaLaunchConfig_t& launch) {
  return launch.numAttrs > 0 && launch.attrs->id == cudaLaunchAttributeClusterDimension &&
         launch.attrs->val.clusterDim.x > limits.largest_cluster;
}

std::map<cudnnBackendDescriptor_t, cudnnBackendDescriptorType_t> descriptor_types;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
decltype(cudnnBackendCreateDescriptor) __real_cudnnBackendCreateDescriptor;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
decltype(cudnnBackendExecute) __real_cudnnBackendExecute;
decltype(cudaOccupancyMaxActiveClusters) __real_cudaOccupancyMaxActiveClusters;
decltype(cudaOccupancyMaxActiveBlocksPerMultiprocessor) __real_cudaOccupancyMaxActiveBlocksPerMultiprocessor;
decltype(cudaLaunchKernelExC) __real_cudaLaunchKernelExC;

cudnnStatus_t __wrap_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* made) {
  const cudnnStatus_t status = __real_cudnnBackendCreateDescriptor(type, made);
  if (limits.refused_descriptor) descriptor_types[*made] = type;
  return status;
}

cudnnStatus_t __wrap_cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  if (limits.refused_descriptor && descriptor_types[descriptor] == limits.refused_descriptor)
    return counted(CUDNN_STATUS_NOT_SUPPORTED);
  return __real_cudnnBackendFinalize(descriptor);
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                         cudnnBackendDescriptor_t buffers) {
  if (std::exchange(limits.refuses_first_execution, false)) return counted(CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM);
  return __real_cudnnBackendExecute(handle, plan, buffers);
}

cudaError_t __wrap_cudaOccupancyMaxActiveClusters(int* count, const void* kernel, const cudaLaunchConfig_t* launch) {
  *count = 0;
  return has_large_cluster(*launch) ? counted(cudaSuccess)
                                    : __real_cudaOccupancyMaxActiveClusters(count, kernel, launch);
}

cudaError_t __wrap_cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* count, const void* kernel, int threads,
                                                                 size_t shared_bytes) {
  *count = 0;
  if (!limits.has_room_for_grids) return counted(cudaSuccess);
  return __real_cudaOccupancyMaxActiveBlocksPerMultiprocessor(count, kernel, threads, shared_bytes);
}

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel, void** arguments) {
  if (has_large_cluster(*launch)) return cudaErrorInvalidClusterSize;
  return __real_cudaLaunchKernelExC(launch, kernel, arguments);
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace lockstep::test {
namespace {

// No other test may have a row's shapes, since the device remembers the kernels that it has accepted.
struct Row {
  std::string name;
  Limits limits;
  Layer layer;
  Shape input;
};

using Refused = TableTest<Row>;

TEST_P(Refused, KernelsHaveStandInsThatMatchTheCpu) {
  const bool is_recurrent = row().limits.largest_cluster < 16 || !row().limits.has_room_for_grids;
  if (is_recurrent && backend().rank().device->gpu().capability != 90) GTEST_SKIP() << "needs a Hopper GPU";
  const Probe::Trace trace = [&](Probe& probe) {
    const Shape& shape = row().input;
    const std::vector lengths(shape[0], static_cast<float>(shape[1] - 2));
    return probe.apply(
        row().layer,
        Flow{probe.input(shape), shape.size() == 3 ? probe.constant({DType::i32, {shape[0], 1}}, lengths) : Value{}});
  };
  const Reading want = Probe(kCpu, trace).run();
  limits = row().limits;
  refusals = 0;
  Reading got;
  EXPECT_NO_THROW(got = Probe(backend(), trace).run());
  limits = {};
  EXPECT_GT(refusals, 0);
  EXPECT_TRUE(is_close(got.output, want.output, 2e-2));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, 3e-2));
}

std::vector<Row> table() {
  const Limits no_plans{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  const Layer convolution = nn::conv2d({.channels = 24, .kernel = 3, .stride = 2, .padding = 1});
  return {
      {"convolution_plans", no_plans, convolution, {3, 9, 17, 16}},
      {"convolution_heuristics", {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR}, convolution, {3, 9, 19, 7}},
      {"convolution_launch", {.refuses_first_execution = true}, convolution, {3, 9, 21, 16}},
      {"attention", no_plans, nn::attention({3}), {3, 21, 96}},
      {"attention_forward", no_plans, nn::attention({1, true}), {3, 21, 64}},
      {"large_clusters", {.largest_cluster = 8}, nn::recurrent({.cell = CellKind::gru, .units = 384}), {16, 41, 8}},
      {"all_clusters",
       {.largest_cluster = 1},
       nn::recurrent({.cell = CellKind::lstm, .units = 400, .bidirectional = true}),
       {16, 41, 8}},
      {"grids", {.has_room_for_grids = false}, nn::recurrent({.cell = CellKind::lstm, .units = 1104}), {9, 23, 8}},
  };
}

INSTANTIATE_TEST_SUITE_P(Kernels, Refused, testing::Combine(testing::ValuesIn(table()), testing::Values(kGpuBf16)),
                         ByName{});

TEST(Cards, AnH100ThatPosesAsAnA100GetsNoneOfHoppersInstructions) {
  const Job job{.train = {.input = normal_array({8000, 2}), .target = class_array(8000, 3)},
                .model = nn::sequential({nn::dense({.units = 64}), nn::relu(), nn::dense({.units = 3})}),
                .loss = nn::softmax_cross_entropy(),
                .settings = {.batch = 8000, .epochs = 1, .precision = Precision::bf16}};
  const auto stack_for = [&](CompileTarget target) {
    std::string code;
    auto gpu = std::make_unique<FakeGpu>(size_t{1} << 30U, [&](const KernelSource& source) {
      if (source.name == "RowTiles" && code.empty()) code = compile_kernel(source, target);
    });
    gpu->traits = {target.capability, 108};
    plan_for(std::move(gpu), job);
    return code;
  };
  const std::string posed = stack_for(target_for(80, 90));
  const std::string own = stack_for({90, true});
  EXPECT_EQ(occurrences(posed, ".target sm_80"), 1);
  EXPECT_GT(occurrences(posed, "mma.sync"), 0);
  for (const char* instruction : {"wgmma", "griddepcontrol"}) {
    EXPECT_EQ(occurrences(posed, instruction), 0);
    EXPECT_GT(occurrences(own, instruction), 0);
  }
}

TEST(Cards, OnlyAGpuThatNvrtcKnowsGetsMachineCode) {
  EXPECT_FALSE(target_for(90, 90).is_ptx);
  EXPECT_EQ(target_for(90, 90).capability, 90);
  EXPECT_TRUE(target_for(990, 990).is_ptx);
  EXPECT_GE(target_for(990, 990).capability, 120);
  EXPECT_LT(target_for(990, 990).capability, 990);
}

}  // namespace
}  // namespace lockstep::test
