// Job files name what a program has registered.
#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

class Registries : public testing::Test {
 protected:
  void SetUp() override {
    layer_registry()["scaled"] = [](Options& keys) -> Layer {
      const float factor = keys.number("factor", 2, kPositive);
      return {"scaled", [factor](const Scope&, const Flow& flow) { return flow.with(flow.values * factor); }};
    };
    loss_registry()["absolute"] = [](Options&) -> Loss {
      return {"absolute",
              [](Value y, Value target, Value weight) -> Score { return {weigh(weight, abs(y - target))}; }};
    };
  }

  void TearDown() override {
    layer_registry().erase("scaled");
    loss_registry().erase("absolute");
  }

  Job job_with(const std::string& model) const {
    scratch_.write_array("x.npy", {2, 1}, {1, -2});
    return read_job(scratch_.write("job.yaml", fmt::format(R"(data: {{train: {{input: x.npy, target: x.npy}}}}
model: [{}]
loss: absolute
optimizer: sgd
train: {{batch: 2, epochs: 1}}
)",
                                                           model)));
  }

  std::string refusal_with(const std::string& model) const {
    return refusal_of([&] { job_with(model); });
  }

 private:
  Scratch scratch_;
};

TEST_F(Registries, GiveALayerItsOptionsAndDefaults) {
  const Job job = job_with("scaled: {factor: 3}, scaled");
  EXPECT_FLOAT_EQ(evaluate(kCpu.rank(), job, job.train).loss, (5 + 10) / 2.0);
  EXPECT_TRUE(contains(job.text, "factor: 2"));
}

TEST_F(Registries, RefuseBadKeysByTheirLine) {
  EXPECT_TRUE(contains(refusal_with("scaled: {factor: -1}"), "job.yaml, line 2"));
  EXPECT_TRUE(contains(refusal_with("scaled: {facter: 1}"), "did you mean 'factor'"));
  EXPECT_TRUE(contains(refusal_with("scald"), "did you mean 'scaled'"));
}

}  // namespace
}  // namespace lockstep::test
