// A run can read the job file that it wrote.
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

constexpr const char* kJob = R"(
data: {train: {file: table.csv, target: label}}
model: [dense: {units: 2}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.1}}
train: {batch: 2, epochs: 1}
)";

TEST(OwnJobFile, MayBeLargerThanAUsers) {
  const Runs runs(kJob, {});
  const std::string name(1'100'000, 'x');
  runs.write("table.csv", fmt::format("{0}a,{0}b,label\n1,2,0\n3,5,1\n", name));
  ASSERT_TRUE(succeeded(runs.train("run")));
  ASSERT_GT(runs.read("run/job.yaml").size(), size_t{4} << 20U);
  EXPECT_TRUE(succeeded(run_lockstep(runs, {"predict", "run", "--input", "table.csv", "--output", "scores.csv"})));

  runs.write("job.yaml", kJob + fmt::format("#{0}{0}{0}{0}\n", name));
  EXPECT_TRUE(failed_once(runs.train("other"), kBadInput, {"job.yaml is past the limit of 4"}));
}

TEST(OwnJobFile, KeepsANameThatEndsInACarriageReturn) {
  const Runs runs(kJob, {});
  runs.write("table.csv", "a,b,label\n1,2,0\n3,5,1\n");
  runs.write("test\r", "a,b,label\n2,2,0\n4,5,1\n");
  ASSERT_TRUE(succeeded(runs.train("run", {R"(data.test={target: label, file: "test\r"})"})));
  const Outcome outcome = run_lockstep(runs, {"eval", "run", "--json"});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_TRUE(contains(outcome.out, R"("set":"test","examples":2)"));
}

}  // namespace
}  // namespace lockstep::test
