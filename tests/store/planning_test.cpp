// What the store asks of GPUs that are not there: memory, kernels and collectives.
#include <algorithm>

#include "runtime/train/step/training_step.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/fake_gpu.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// A stack of `depth` square dense layers.
Job stack(int depth, int width) {
  return {.train = {.input = normal_array({16, width}), .target = class_array(16, 3)},
          .model = nn::sequential(std::vector(depth, nn::dense({.units = width}))),
          .loss = nn::softmax_cross_entropy(),
          .optimizer = Optimizer::of(OptimizerKind::adamw),
          .settings = {.batch = 16, .steps = 1}};
}

// The step of the first of `ranks` H100s.
class PlannedStep {
 public:
  PlannedStep(Job job, int ranks) : job_(std::move(job)), rank_(lone_world(), make_gpu(), nullptr) {
    if (ranks > 1) rank_.communicator = make_emulated_communicator(*rank_.device, kNvLink, ranks);
    step_ = std::make_unique<TrainingStep>(*(replica_ = std::make_unique<Replica>(rank_, job_)), true);
  }

  TrainingStep& step() { return *step_; }
  const Parameters& parameters() const { return replica_->parameters; }
  const std::vector<Task>& tasks() const { return step_->final_program().tasks(); }
  size_t threads_of(const std::string& kernel) const { return threads_.at(kernel); }

  size_t elements_sent(Collective::Kind kind) const {
    size_t count = 0;
    for (const Collective& sent : step_->exchange().collectives()) count += sent.kind == kind ? sent.count : 0;
    return count;
  }

  bool reads(const std::shared_ptr<Region>& region) const {
    return std::ranges::any_of(
        tasks(), [&](const Task& task) { return std::ranges::count(task.reads, region, &Place::region) > 0; });
  }

  // How many bytes of `region` the tasks whose names start with `kernel` read or write. Expects none to be taken twice.
  size_t bytes_taken(const std::string& kernel, std::vector<Place> Task::*side,
                     const std::shared_ptr<Region>& region) const {
    std::vector<Place> places;
    for (const Task& task : tasks()) {
      if (!task.name.starts_with(kernel)) continue;
      std::ranges::copy_if(task.*side, std::back_inserter(places),
                           [&](const Place& place) { return place.region == region; });
    }
    std::ranges::sort(places, {}, &Place::offset);
    size_t bytes = 0, end = 0;
    for (const Place& place : places) {
      EXPECT_GE(place.offset, end) << kernel;
      end = place.offset + place.bytes;
      bytes += place.bytes;
    }
    EXPECT_LE(end, region->bytes) << kernel;
    return bytes;
  }

 private:
  std::unique_ptr<Device> make_gpu() {
    auto gpu = std::make_unique<FakeGpu>(size_t{1} << 40U, [this](const KernelSource& source) {
      threads_[source.name] += static_cast<size_t>(source.blocks) * source.threads;
    });
    gpu->traits = {90, 132};
    return gpu;
  }

  Job job_;
  std::map<std::string, size_t> threads_;
  Rank rank_;
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<TrainingStep> step_;
};

TEST(FrozenWeights, TakeNoGradientNoStateNoBandwidthAndNoUnreadCopy) {
  constexpr size_t kWidth = 1024, kLayer = kWidth * kWidth + kWidth, kTotals = 8;
  Job job = stack(4, kWidth);
  job.settings.freeze = {"[013].*"};
  PlannedStep planned(job, 8);
  const Exchange& exchange = planned.step().exchange();
  EXPECT_EQ(exchange.sums().region()->bytes, (kLayer + kTotals) * sizeof(float));
  EXPECT_EQ(exchange.optimizer_bytes(), 2 * kLayer * sizeof(float));
  EXPECT_EQ(planned.elements_sent(Collective::Kind::all_reduce), kLayer + kTotals);
  const WeightRegions& frozen = planned.parameters().find("0.weight")->placement.own;
  EXPECT_TRUE(planned.reads(frozen.bf16));
  EXPECT_FALSE(planned.reads(frozen.f32));
  // A trainable weight has 18 bytes: itself, its copy, its gradient and two moments. Activations add less than one.
  EXPECT_EQ(device_bytes(planned.step().programs()) / kLayer, 18U + 3 * 2);
}

TEST(FrozenWeights, StopTheBackwardPassAtTheFirstTrainableLayer) {
  Job job = stack(4, 1024);
  job.settings.freeze = {"[013].*"};
  const PlannedStep planned(job, 1);
  std::vector<int> products(4);
  for (const Task& task : planned.tasks()) {
    for (int layer = 0; layer < 4; ++layer)
      products[layer] += task.name.starts_with("Matmul") ? occurrences(task.label, fmt::format("layer {} ", layer)) : 0;
  }
  // Beside the forward products: the gradient of layer 2's weight, and that of layer 3's input.
  EXPECT_EQ(products, (std::vector{1, 1, 2, 2}));
}

TEST(FrozenWeights, LeaveABatchNormNothingToMeasureOrToSend) {
  Job job = stack(1, 64);
  job.model = nn::sequential({job.model, nn::batch_norm(), nn::batch_norm({.sync = false})});
  job.settings.freeze = {"[12].*"};
  const PlannedStep planned(job, 8);
  std::string names;
  for (const Task& task : planned.tasks()) names += task.name + "\n";
  EXPECT_EQ(occurrences(names, "AllReduce"), 1) << names;
  for (const char* absent : {"AllGather", "BatchMoments", "BatchNormSums", "SettleStatistics"})
    EXPECT_EQ(occurrences(names, absent), 0) << names;
}

constexpr size_t kVastWidth = 32768, kVast = 8 * (kVastWidth * kVastWidth + kVastWidth);

TEST(EightBillionWeights, AreEachSummedUpdatedAndAveragedOnce) {
  for (const int ranks : {1, 8}) {
    Job job = stack(8, kVastWidth);
    job.optimizer_groups = {{{"*.bias"}, 0.1F}};
    job.settings.ema = 0.5F;
    job.settings.overlap = false;  // one bucket
    PlannedStep planned(job, ranks);
    const Parameters& parameters = planned.parameters();
    const Exchange& exchange = planned.step().exchange();
    EXPECT_EQ(planned.bytes_taken("SumSquares", &Task::reads, exchange.sums().region()), 4 * kVast);
    EXPECT_EQ(planned.bytes_taken("UpdateWeights", &Task::reads, exchange.sums().region()), 4 * kVast);
    for (const auto& region : {parameters.raw().f32, exchange.moments()[0], exchange.moments()[1]})
      EXPECT_EQ(planned.bytes_taken("UpdateWeights", &Task::writes, region), 4 * kVast);
    EXPECT_EQ(planned.bytes_taken("UpdateWeights", &Task::writes, parameters.raw().bf16), 2 * kVast);
    EXPECT_EQ(planned.bytes_taken("AverageWeights", &Task::writes, parameters.used().f32), 4 * kVast);
    EXPECT_EQ(planned.bytes_taken("AverageWeights", &Task::writes, parameters.used().bf16), 2 * kVast);
    for (const char* kernel : {"UpdateWeights", "AverageWeights"})
      EXPECT_EQ(WeightRun::kWidth * planned.threads_of(kernel), kVast);
    EXPECT_EQ(planned.elements_sent(Collective::Kind::all_reduce), ranks > 1 ? kVast + 8 : 0);
  }
}

TEST(EightBillionWeights, AreShardedAndTravelInBf16) {
  Job job = stack(8, kVastWidth);
  job.settings.overlap = false;
  job.settings.shard_optimizer = job.settings.bf16_gradients = true;
  PlannedStep planned(job, 2);
  const WeightRegions& weights = planned.parameters().raw();
  for (const auto& region : {weights.f32, planned.step().exchange().moments()[0]})
    EXPECT_EQ(planned.bytes_taken("UpdateWeights", &Task::writes, region), 4 * kVast / 2);
  EXPECT_EQ(planned.bytes_taken("Map", &Task::writes, weights.bf16), 2 * kVast);
  EXPECT_EQ(planned.elements_sent(Collective::Kind::reduce_scatter), kVast);
  EXPECT_EQ(planned.elements_sent(Collective::Kind::all_gather), kVast);
}

}  // namespace
}  // namespace lockstep::test
