// Programs that ranks_test.cpp starts under mpirun, on a GPU if they see one.
//
//   rank_scenarios overlap|failure|straggler|crowded
#include <lockstep/lockstep.hpp>

#include <algorithm>
#include <chrono>
#include <semaphore>
#include <thread>

#include "layers/ops/kinds.hpp"
#include "runtime/compiler/lowering/rules.hpp"
#include "runtime/scaling/report.hpp"
#include "runtime/train/step/plan.hpp"

using namespace lockstep;
using namespace std::chrono_literals;

namespace {

using Signal = std::counting_semaphore<>;

// Signals each all-reduce before it hands it to the real link.
class Announcer : public Communicator {
 public:
  Announcer(std::unique_ptr<Communicator> link, Signal& started)
      : Communicator(link->rank, link->ranks), link_(std::move(link)), started_(started) {}

  void run(const Collective& collective, std::byte* data, void* stream) override {
    started_.release();
    link_->run(collective, data, stream);
  }

 private:
  std::unique_ptr<Communicator> link_;
  Signal& started_;
};

// Copies its input on the CPU once it is signalled, or when its patience ends.
class Gate : public Routine {
 public:
  Gate(size_t bytes, Signal& signal, std::chrono::milliseconds patience)
      : bytes_(bytes), signal_(signal), patience_(patience) {}

  std::string name() const override { return "Gate"; }
  Kernel prepare(Device& /*device*/) const override {
    return {[gate = *this](const Call& call) {
      if (gate.patience_ > 0ms) std::ignore = gate.signal_.try_acquire_for(gate.patience_);
      std::memcpy(call.buffers.at[1], call.buffers.at[0], gate.bytes_);
    }};
  }

 private:
  size_t bytes_;
  Signal& signal_;
  std::chrono::milliseconds patience_;
};

// Holds the backward pass until an all-reduce has started, so that thread scheduling cannot decide the outcome.
Layer gate(Signal& started, std::chrono::milliseconds patience) {
  static const OperationKind kGate{"gate", {{"x"}}, like_first_operand};
  lowering_rules()["gate"] = [&started, patience](Lowering& lower, const Operation& op) {
    const auto pass = [&started](Buffer x, std::chrono::milliseconds wait) {
      return x.graph().compute(std::make_shared<Gate>(x.spec().bytes(), started, wait), {x}, x.spec());
    };
    const Buffer x = lower(op["x"]);
    return std::vector{with_gradient(x, pass(x, 0ms), [=](Buffer dy) { return pass(dy, patience); })};
  };
  return {"gate", [](const Scope& scope, const Flow& flow) {
            return flow.with(scope.graph().add(kGate, {flow.values}).result());
          }};
}

// The host cannot hold a captured graph. On a GPU, milliseconds of backward work stand against the microseconds that
// the first bucket needs. One shared weight keeps the all-reduce small.
Layer ballast(int width) {
  return {"ballast", [width](const Scope& scope, Flow flow) {
            for (int i = 0; i < 32; ++i) flow = scope.apply(nn::dense({.units = width, .bias = false}), "shared", flow);
            return flow;
          }};
}

// Collective. By how many milliseconds the first all-reduce of one step starts before its backward pass ends.
double head_start(const Rank& rank, Signal& started, float bucket_mb, std::chrono::milliseconds patience) {
  constexpr int kWidth = 512;
  const bool on_gpu = rank.device->kind() == DeviceKind::cuda;
  const int batch = on_gpu ? 16384 : 8;
  const Job job{.train = {.input = random_array({batch, 8}, Distribution::normal, 0, 0),
                          .target = random_array({batch}, Distribution::integers, 16, 1)},
                .model = nn::sequential({nn::dense({.units = kWidth}),
                                         on_gpu ? ballast(kWidth) : gate(started, patience), nn::dense({.units = 16})}),
                .loss = nn::softmax_cross_entropy(),
                .settings = {.batch = batch, .steps = 1, .precision = Precision::fp32, .bucket_mb = bucket_mb}};
  Plan plan(rank, job);
  plan.start();
  while (started.try_acquire()) {  // those of the rehearsal
  }
  // Tasks are listed as forward, backward, then the first bucket's all-reduce.
  double backward_end = 0;
  for (const TaskTime& task : plan.step().final_program().timeline()) {
    if (task.name.starts_with("AllReduce")) return backward_end - task.start_ms;
    backward_end = std::max(backward_end, task.end_ms);
  }
  fail("the step has no all-reduce");
}

// Prints a line per rank: the head start with small buckets, and with a single one, which cannot have any.
void overlap(const World& world) {
  Signal started(0);
  Rank rank(world, DeviceChoice::automatic);
  rank.communicator = std::make_unique<Announcer>(std::move(rank.communicator), started);
  const double small_buckets = head_start(rank, started, 0.25F, 20s);
  const double one_bucket = head_start(rank, started, 1024, 100ms);
  for (const std::string& line : world.all_gather(fmt::format("head start {} {}\n", small_buckets, one_bucket))) {
    if (world.is_root()) fmt::print("{}", line);
  }
}

// Zeros, until the loader has streamed a few batches.
class FailingColumn : public Column {
 public:
  explicit FailingColumn(bool fails) : Column({"a failing disk", {64, 4}}), fails_(fails) {}

  void read(int64_t /*first*/, int64_t count, void* out) const override {
    if (fails_ && count == 1 && ++streamed_ > 40) fail("the disk is gone");
    std::memset(out, 0, count * example_bytes());
  }

 private:
  bool fails_;
  mutable int streamed_ = 0;
};

// The last rank fails in the middle of training, while the others wait for it in an all-reduce.
void failure(const World& world) {
  const Job job{.train = {.input = std::make_shared<FailingColumn>(world.rank() == world.size() - 1),
                          .target = random_array({64}, Distribution::normal, 0, 0)},
                .model = nn::dense({.units = 1}),
                .loss = nn::mse(),
                .settings = {.batch = 8, .epochs = 100, .stream_data = true}};
  train(Rank(world, DeviceChoice::automatic), job, "run");
}

// Zeros, from a disk that takes its time.
class SlowColumn : public Column {
 public:
  explicit SlowColumn(std::chrono::milliseconds delay) : Column({"a slow disk", {64, 4}}), delay_(delay) {}

  void read(int64_t /*first*/, int64_t count, void* out) const override {
    std::this_thread::sleep_for(delay_);
    std::memset(out, 0, count * example_bytes());
  }

 private:
  std::chrono::milliseconds delay_;
};

// Rank 1 reads much more slowly than the others.
void straggler(const World& world) {
  const Job job{.train = {.input = std::make_shared<SlowColumn>(world.rank() == 1 ? 40ms : 1ms),
                          .target = random_array({64}, Distribution::normal, 0, 0)},
                .model = nn::dense({.units = 1}),
                .loss = nn::mse(),
                .settings = {.batch = world.size(), .epochs = 100, .stream_data = true}};
  Rank rank(world, DeviceChoice::cpu);
  const Measurement point = measure_scaling(rank, job, 0);
  if (world.is_root()) fmt::print("{}", to_text(point));
}

// Rank 1 must stream, as on a GPU with less free memory. Prints how many ranks keep the data, without and with that.
void crowded(const World& world) {
  const Rank rank(world, DeviceChoice::automatic);
  for (const bool must_stream : {false, world.rank() == 1}) {
    const ColumnPtr values = random_array({64}, Distribution::normal, 0, 0);
    const Job job{.train = {.input = random_array({64, 4}, Distribution::normal, 0, 0), .target = values},
                  .model = nn::dense({.units = 1}),
                  .loss = nn::mse(),
                  .settings = {.batch = 8, .epochs = 1, .stream_data = must_stream}};
    double keepers = Plan(rank, job).is_resident() ? 1 : 0;
    world.sum({&keepers, 1});
    if (world.is_root()) fmt::print("{} keep it\n", keepers);
  }
}

}  // namespace

int main(int count, char** words) {
  return run_ranks([&](const World& world) {
    const std::string scenario = count == 2 ? words[1] : "";
    if (scenario == "straggler") return straggler(world);
    if (scenario == "crowded") return crowded(world);
    if (scenario != "overlap" && scenario != "failure")
      refuse("usage: rank_scenarios overlap|failure|straggler|crowded");
    (scenario == "overlap" ? overlap : failure)(world);
  });
}
