// Prints the kernels that a job would run on a GPU, with their lanes, memory and waits. It needs no GPU, so the output
// of two builds shows what a change does to the plan.
//
//   print_plan JOB [KEY=VALUE...]
#include <fmt/format.h>
#include <lockstep/lockstep.hpp>

#include <map>

#include "kernels/attention/attention.hpp"
#include "kernels/convolution/convolution.hpp"
#include "kernels/core/cards.hpp"
#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/passes/passes.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/fake_gpu.hpp"

namespace lockstep::test {
namespace {

// A kernel that holds its own description.
struct Described {
  std::string text;
  void operator()(const Call& /*call*/) const {}
};

class DescribingGpu : public FakeGpu {
 public:
  DescribingGpu() : FakeGpu(size_t{78} << 30U) { traits = card_to_plan_for({"H100", {90, 132}}).traits; }

  Kernel prepare(const AttentionProblem& p) override { return {Described{p.is_backward ? "backward" : "forward"}}; }
  Kernel prepare(const MatmulProblem& p) override {
    return {Described{fmt::format("bias {} relu {} gelu {} pitches {} {} {}", p.bias, p.relu, p.gelu, p.a.pitch,
                                  p.b.pitch, p.c.pitch)}};
  }
  Kernel prepare(const ConvolutionProblem& p) override { return {Described{fmt::format("{} flops", p.flops())}}; }
  Kernel prepare(const KernelSource& source) override {
    const size_t fields = std::hash<std::string>{}(fmt::format("{} {}", fmt::join(source.words, " "), source.parts));
    return {Described{fmt::format("{}x{} threads, fields {:x}", source.blocks, source.threads, fields)}};
  }
};

void print(const Program& program) {
  std::map<const Region*, size_t> regions;
  const auto places = [&](const std::vector<Place>& all) {
    std::string text;
    for (const Place& place : all) {
      const size_t region = regions.try_emplace(place.region.get(), regions.size()).first->second;
      text += fmt::format(" r{}+{}:{}", region, place.offset, place.bytes);
    }
    return text;
  };
  for (const Task& task : program.tasks()) {
    const auto* kernel = task.kernel.run.target<Described>();
    const std::string reads = places(task.reads), writes = places(task.writes);
    fmt::print("{} | {} | {} |{} ->{} | waits {}\n", name_of(task.lane), task.name,
               kernel != nullptr ? kernel->text : "", reads, writes, fmt::join(task.waits, " "));
  }
}

}  // namespace
}  // namespace lockstep::test

int main(int count, char** words) {
  using namespace lockstep;
  verify_after_each_pass();
  return run_ranks([&](const World& world) {
    if (count < 2) refuse("usage: print_plan JOB [KEY=VALUE...]");
    const Job job = read_job(world, words[1], {words + 2, words + count});
    const Rank rank(world, std::make_unique<test::DescribingGpu>(), nullptr);
    Replica replica(rank, job);
    TrainingStep step(replica, true);
    const Evaluator evaluator(replica, job.train, true);
    for (const auto& programs : {step.programs(), evaluator.programs()}) {
      for (const Program* program : programs) test::print(*program);
      fmt::print("{} bytes\n", device_bytes(programs));
    }
  });
}
