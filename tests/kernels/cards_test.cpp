// GPUs other than an H100: how they are posed, wired and planned for, and what stands in for a refused kernel.
#include "kernels/core/cards.hpp"

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "comm/collectives/nvlink.hpp"
#include "kernels/convolution/unfolded.hpp"
#include "kernels/fallback/fallback.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

constexpr GpuTraits kH100{90, 132};

// The card that is planned for, or why there is none.
std::string posed_as(const char* name, const GpuTraits& real) {
  const char* given = std::getenv("LOCKSTEP_AS_GPU");
  const std::string before = given == nullptr ? "" : given;
  setenv("LOCKSTEP_AS_GPU", name, 1);
  std::string result;
  const std::string refusal = refusal_of([&] {
    const auto [card, gpu] = card_to_plan_for({"this", real});
    result = fmt::format("{}: {} {} {}", card, gpu.capability, gpu.multiprocessors, gpu.shared_bytes() / 1024);
  });
  setenv("LOCKSTEP_AS_GPU", before.c_str(), 1);
  return result.empty() ? refusal : result;
}

TEST(Cards, AGpuPosesOnlyAsOneWhoseKernelsItCanRun) {
  EXPECT_EQ(posed_as("", kH100), "this: 90 132 227");
  EXPECT_EQ(posed_as("a100", kH100), "this as a100: 80 108 163");
  EXPECT_EQ(posed_as("a10", kH100), "this as a10: 86 72 99");
  EXPECT_TRUE(contains(posed_as("a10", kA100), "cannot run"));
  EXPECT_TRUE(contains(posed_as("a100", {89, 58}), "cannot run"));
  EXPECT_TRUE(contains(posed_as("v100", kH100), "must be a100 or a10"));
}

TEST(Cards, NvLinkMustJoinAllGpusOfEachHost) {
  const std::string hub = GpuWiring::kSwitch;
  EXPECT_TRUE(nvlink_joins({{"a", "0", {hub, hub}}, {"a", "1", {hub}}, {"a", "2", {hub}}}));
  EXPECT_FALSE(nvlink_joins({{"a", "0", {}}, {"a", "1", {}}}));
  EXPECT_FALSE(nvlink_joins({{"a", "0", {hub}}, {"a", "1", {}}}));
  // Bridges between pairs.
  EXPECT_TRUE(nvlink_joins({{"a", "0", {"1"}}, {"a", "1", {"0"}}}));
  EXPECT_FALSE(nvlink_joins({{"a", "0", {"1"}}, {"a", "1", {"0"}}, {"a", "2", {"3"}}, {"a", "3", {"2"}}}));
  // A chain, and the same with its middle in another job.
  EXPECT_TRUE(nvlink_joins({{"a", "0", {"1"}}, {"a", "3", {"2"}}, {"a", "2", {"1", "3"}}, {"a", "1", {"0", "2"}}}));
  EXPECT_FALSE(nvlink_joins({{"a", "0", {"1"}}, {"a", "2", {"1"}}}));
  // One GPU to a host, shared or not, and hosts whose addresses repeat.
  EXPECT_TRUE(nvlink_joins({{"a", "0", {}}, {"a", "0", {}}, {"b", "1", {}}}));
  EXPECT_FALSE(nvlink_joins({{"a", "0", {hub}}, {"a", "1", {hub}}, {"b", "0", {}}, {"b", "1", {}}}));
}

TEST(Fallback, GetsTheScratchMemoryThatItNeeds) {
  const std::unique_ptr<Device> device = make_cpu_device(1);
  const auto refused = [] {
    return Kernel{[](const Call&) { FAIL(); }, 4, [] { throw KernelRefused("this is a test"); }};
  };
  const auto filling = [](size_t bytes) {
    return Kernel{[bytes](const Call& call) { std::memset(call.scratch, 1, bytes); }, bytes};
  };
  for (const size_t bytes : {4, 8}) {
    const Kernel kernel = with_fallback(*device, refused, [&] { return filling(bytes); });
    EXPECT_EQ(kernel.scratch_bytes, 4);
    kernel.load();
    uint64_t laid_out = 0;
    kernel.run({.scratch = &laid_out});
    EXPECT_EQ(laid_out, bytes == 4 ? 0x01010101 : 0);
  }
  EXPECT_THROW(with_fallback(*device, refused, refused).load(), KernelRefused);
}

// Refuses cuDNN's attention, clusters past `largest_cluster` blocks, cooperative grids and Hopper's attention.
class RefusingGpu : public FakeGpu {
 public:
  RefusingGpu(int largest_cluster, std::vector<KernelSource>& loaded)
      : FakeGpu(size_t{1} << 36U), largest_cluster_(largest_cluster), loaded_(loaded) {
    traits = kH100;
  }

  Memory allocate(size_t /*bytes*/, MemoryKind /*kind*/) override { return nullptr; }
  using FakeGpu::prepare;
  Kernel prepare(const AttentionProblem& /*problem*/) override { throw KernelRefused("this is a test"); }
  Kernel prepare(const KernelSource& source) override {
    return {.run = {}, .load = [this, source] {
              if (source.cluster_blocks > largest_cluster_ || source.cooperative || source.name.starts_with("Hopper"))
                throw KernelRefused("this is a test");
              loaded_.push_back(source);
            }};
  }

 private:
  int largest_cluster_;
  std::vector<KernelSource>& loaded_;
};

// Loads the step's kernels as the first of 4 ranks would, and gives its collectives in their order.
std::vector<std::string> collectives_on(std::unique_ptr<FakeGpu> gpu, const Job& job, bool lacks_nvlink = false) {
  auto link = make_emulated_communicator(*gpu, kNvLink, 4);
  Rank rank(lone_world(), std::move(gpu), std::move(link));
  rank.gpus_lack_nvlink = lacks_nvlink;
  Plan plan(rank, job);
  std::vector<std::string> names;
  for (const Task& task : plan.step().final_program().tasks()) {
    task.kernel.load();
    if (task.needs_rehearsal) names.push_back(task.name);
  }
  return names;
}

std::unique_ptr<FakeGpu> willing_h100() {
  auto gpu = std::make_unique<FakeGpu>(size_t{1} << 36U);
  gpu->traits = kH100;
  return gpu;
}

Job token_job(const Layer& layer) {
  return {.train = {.input = random_array({64, 100}, Distribution::integers, 9, 1), .target = class_array(64, 2)},
          .model = nn::sequential({nn::embedding({9, 128}), layer, nn::sequence_mean(), nn::dense({.units = 2})}),
          .loss = nn::softmax_cross_entropy(),
          .settings = {.batch = 64, .epochs = 1, .precision = Precision::bf16}};
}

TEST(Fallback, TakesPlainerKernelsAndKeepsTheCollectives) {
  const auto loaded_for = [](const Layer& layer, int largest_cluster, const std::string& name) {
    const Job job = token_job(layer);
    std::vector<KernelSource> loaded;
    EXPECT_EQ(collectives_on(std::make_unique<RefusingGpu>(largest_cluster, loaded), job),
              collectives_on(willing_h100(), job));
    std::erase_if(loaded, [&](const KernelSource& source) { return source.name != name; });
    return loaded;
  };
  const Layer gru = nn::recurrent({.cell = CellKind::gru, .units = 512});
  const std::vector<KernelSource> wanted = loaded_for(gru, 16, "PersistentSweep");
  ASSERT_EQ(wanted.size(), 2);
  EXPECT_GT(std::max(wanted[0].cluster_blocks, wanted[1].cluster_blocks), 8);
  EXPECT_EQ(loaded_for(gru, 8, "PersistentSweep").size(), 2);
  EXPECT_EQ(loaded_for(gru, 0, "PersistentSweep").size(), 0);
  EXPECT_GT(loaded_for(gru, 0, "CellStep").size(), 0);
  EXPECT_EQ(loaded_for(nn::attention({2}), 16, "Attend").size(), 1);
  EXPECT_EQ(loaded_for(nn::attention({2}), 16, "AttendGradient").size(), 1);
}

TEST(Cards, BucketsForPcieAreThoseOfItsFigures) {
  Job job = token_job(nn::sequential(std::vector(4, nn::dense({.units = 1024}))));
  const std::vector<std::string> on_pcie = collectives_on(willing_h100(), job, true);
  EXPECT_GT(on_pcie.size(), collectives_on(willing_h100(), job).size());
  job.settings.link = {30, 20};
  EXPECT_EQ(on_pcie, collectives_on(willing_h100(), job));
}

// The image, the filter and the output, in small whole numbers that bf16 holds exactly.
using Tensors = std::array<std::vector<float>, 3>;

// One of them from the other two, term by term.
std::vector<float> convolved(const ConvolutionProblem& p, const Tensors& given) {
  const auto& [h, w] = p.window;
  const auto result = static_cast<size_t>(p.result);
  const int channels = p.channels / p.groups;
  std::vector<float> sums(given.at(result).size());
  for (int output = 0; output < std::ssize(given[2]); ++output) {
    const int filter = output % p.filters;
    const int pixel = output / p.filters;
    for (int term = 0; term < p.window.taps() * channels; ++term) {
      const int y = pixel / w.output() % h.output() * h.stride + term / channels / w.kernel * h.dilation - h.padding;
      const int x = pixel % w.output() * w.stride + term / channels % w.kernel * w.dilation - w.padding;
      if (y < 0 || y >= h.input || x < 0 || x >= w.input) continue;
      const int channel = filter / (p.filters / p.groups) * channels + term % channels;
      const std::array at{((pixel / w.output() / h.output() * h.input + y) * w.input + x) * p.channels + channel,
                          filter * p.window.taps() * channels + term, output};
      sums[at.at(result)] +=
          given.at((result + 1) % 3)[at.at((result + 1) % 3)] * given.at((result + 2) % 3)[at.at((result + 2) % 3)];
    }
  }
  return sums;
}

using Unfolded = BackendTest;

TEST_P(Unfolded, GivesAllThreeResultsOfAConvolution) {
  Device& device = *backend().rank().device;
  const Window window{{7, 3, 2, 1, 1}, {6, 2, 1, 0, 2}};  // 4 x 4 outputs
  for (const int groups : {1, 2, 16}) {
    for (const size_t result : {0, 1, 2}) {
      SCOPED_TRACE(fmt::format("result {} in {} groups", result, groups));
      const ConvolutionProblem p{static_cast<ConvolutionResult>(result), window, 2, 16, 32, groups, backend().type};
      Tensors given{std::vector<float>(2 * 7 * 6 * 16), std::vector<float>(32 * 6 * 16 / groups),
                    std::vector<float>(2 * 4 * 4 * 32)};
      const Kernel kernel = prepare_unfolded(device, p);
      std::vector<Memory> memory;
      Call call{.scratch = memory.emplace_back(device.allocate(kernel.scratch_bytes, MemoryKind::device)).get()};
      const Layout flat{p.type, 1, 0, 0};
      for (size_t index = 0; index < 3; ++index) {
        void* start = memory.emplace_back(device.allocate(4 * given.at(index).size(), MemoryKind::host)).get();
        call.buffers.at[index == result ? 2 : index - (index > result ? 1 : 0)] = start;
        for (int i = 0; float& value : given.at(index)) {
          value = std::round(std::sin(static_cast<float>(i * i + index)));
          flat.store(start, 0, i++, value);
        }
      }
      kernel.load();
      device.stream(Lane::compute).launch(kernel, call);
      device.finish();
      std::vector<float> got(given.at(result).size());
      for (int i = 0; float& value : got) value = flat.load(call.buffers.at[2], 0, i++);
      EXPECT_EQ(got, convolved(p, given));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Unfolded, testing::Values(kCpu, kGpu, kGpuBf16), ByName{});

using TwoRanks = BackendTest;

TEST_P(TwoRanks, TrainOneJobAfterAnotherInOneProcess) {
  const Scratch folder;
  constexpr const char* kJob = R"(
data:
  train: {input: {random: normal, shape: [32, 20]}, target: {random: integers, below: 3, shape: [32]}}
model: [dense: {units: 40}, tanh, dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.1, momentum: 0.5}}
train: {batch: 16, epochs: 1, precision: fp32, bucket_mb: 0.002}
)";
  const auto file = folder.write("job.yaml", kJob);
  // Each job's buffers have the size of those before, and so may get their addresses.
  const std::vector<std::string> changes{"train.seed=1", "train.seed=2", "train.shard_optimizer=true"};
  std::vector<std::string> words{"tests/train_in_turn", "job.yaml"};
  words.insert(words.end(), changes.begin(), changes.end());
  ASSERT_TRUE(succeeded(run_program(folder, words, {2, backend()})));
  for (const std::string& assignment : changes) {
    const Job job = load_job(file, {assignment});
    const NamedTensors start = initial_weights(job);
    EXPECT_TRUE(is_close(change(start, read_trained(folder / assignment).weights),
                         change(start, train_on(kCpu, job).weights), 1e-4))
        << assignment;
  }
  if (!backend().is_gpu()) return;
  // NCCL looks at the setting only where our own registration is off.
  const Outcome logged = run_program(
      folder, {"tests/train_in_turn", "job.yaml", "train.seed=3"},
      {2, backend(), "env NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=ENV NCCL_LOCAL_REGISTER=0 NCCL_GRAPH_REGISTER=1"});
  ASSERT_TRUE(succeeded(logged));
  EXPECT_EQ(occurrences(logged.out, "NCCL_GRAPH_REGISTER set by environment to 0"), 2) << logged.out;
}

INSTANTIATE_TEST_SUITE_P(Ranks, TwoRanks, every_device(), ByName{});

using NvLinks = BackendTest;

TEST_P(NvLinks, AreThoseThatNvidiaSmiLists) {
  const std::string address = backend().rank().gpu_address;
  const Scratch folder;
  const std::string command =
      fmt::format("nvidia-smi nvlink --status -i {} > {}", address, for_shell(folder / "links"));
  ASSERT_EQ(std::system(command.c_str()), 0);
  EXPECT_EQ(nvlink_far_ends(address).size(), occurrences(folder.read("links"), "GB/s"));
}

INSTANTIATE_TEST_SUITE_P(Cards, NvLinks, testing::Values(kGpu), ByName{});

}  // namespace
}  // namespace lockstep::test
