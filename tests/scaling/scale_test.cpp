// The `scale` command, and the loader on several ranks.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <atomic>
#include <set>

#include "runtime/scaling/measurement.hpp"
#include "runtime/train/step/plan.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sample_job.hpp"

namespace lockstep::test {
namespace {

TEST(Scale, WritesATableFiguresAPlotAndATrace) {
  const SampleJob folder;
  folder.write("hosts", "localhost slots=2\n");
  // Open MPI's own allocations outlive its ranks.
  const Outcome outcome =
      run_lockstep(folder, {"scale", "job.yaml", "--ranks", "2,1", "--hostfile", "hosts", "--trace", "trace.json"},
                   {.around_launcher = "env LSAN_OPTIONS=detect_leaks=0"});
  ASSERT_TRUE(succeeded(outcome));
  for (const char* part : {"Strong scaling", "Weak scaling", "All-reduce on 2 ranks", "Projection, not measured"})
    EXPECT_TRUE(contains(outcome.out, part));
  const auto figures = nlohmann::json::parse(folder.read("scaling/scaling.json"));
  const auto& two = figures["strong"][1];
  EXPECT_EQ(two["ranks"], 2);
  EXPECT_EQ(two["batch"], 8);
  EXPECT_EQ(figures["weak"][1]["batch"], 16);
  EXPECT_DOUBLE_EQ(two["efficiency"],
                   two["examples_per_s"].get<double>() / 2 / figures["strong"][0]["examples_per_s"].get<double>());
  EXPECT_EQ(two["collectives"].size(), 1U);
  EXPECT_GT(two["all_reduce"].back()["bus_gb_per_s"], two["all_reduce"].front()["bus_gb_per_s"]);
  EXPECT_EQ(occurrences(folder.read("scaling/scaling.svg"), "<polyline"), 6);
  EXPECT_TRUE(contains(nlohmann::json::parse(folder.read("trace.json")).at("traceEvents").dump(), "rank 1 on"));
}

using OwnLauncher = BackendTest;

TEST_P(OwnLauncher, GetsThePlotWithTheJobTheHardwareAndAllCollectives) {
  const SampleJob folder;
  folder.write("a&b.yaml", folder.read("job.yaml"));
  const int ranks = backend().is_gpu() ? 2 : 3;
  const Outcome outcome = run_lockstep(folder, {"scale", "a&b.yaml", "--out", "here"}, {ranks, backend()});
  ASSERT_TRUE(succeeded(outcome));
  const std::string hardware =
      fmt::format("Hardware: {} x {} on {}", ranks, backend().rank().device->name(), World::host());
  for (const char* part : {"Job: a&b.yaml", hardware.c_str(), "Reduce-scatter on", "All-gather on"})
    EXPECT_TRUE(contains(outcome.out, part));
  for (const char* part : {"Job: a&#38;b.yaml", hardware.c_str(), "reduce-scatter", "all-gather"})
    EXPECT_TRUE(contains(folder.read("here/scaling.svg"), part));
  const auto point = nlohmann::json::parse(folder.read("here/scaling.json")).at("strong").at(0);
  for (const auto& [sweep, trips] : {std::pair{"all_reduce", 2}, {"reduce_scatter", 1}, {"all_gather", 1}}) {
    const auto& last = point.at(sweep).back();
    const double bytes = last["bytes"], microseconds = last["microseconds"];
    EXPECT_GE(bytes, 1 << 20);
    EXPECT_NEAR(last["bus_gb_per_s"], 1e-3 * trips * bytes * (ranks - 1) / ranks / microseconds, 1e-9) << sweep;
  }
  for (const auto& timing : point.at("all_gather"))
    EXPECT_EQ(timing["bytes"].get<size_t>() % (ranks * sizeof(float)), 0U);
}

INSTANTIATE_TEST_SUITE_P(Scale, OwnLauncher, every_device(), ByName{});

using OneRank = BackendTest;

TEST_P(OneRank, ProjectsOnlyItsDevicesLinksAndTracesLayers) {
  const SampleJob folder;
  const Outcome outcome =
      run_lockstep(folder,
                   {"scale", "job.yaml", "--json", "--no-files", "--trace", "trace.json", "--set",
                    "model=[dense: {units: 8}, residual: {body: [dense: {units: 8}]}, dense: {units: 3}]"},
                   {1, backend()});
  ASSERT_TRUE(succeeded(outcome));
  const auto point = nlohmann::json::parse(outcome.out);
  std::set<std::string> links;
  for (const auto& row : point.at("projections")) links.insert(row.at("link").get<std::string>());
  EXPECT_EQ(fmt::to_string(fmt::join(links, " ")), backend().is_gpu() ? "infiniband nvlink" : "ethernet");
  EXPECT_FALSE(std::filesystem::exists(folder / "scaling"));
  // Forward and backward, in each of five steps.
  for (const char* layer : {" 0 (dense)", " 1.body.0 (dense)", " 2 (dense)"})
    EXPECT_GE(occurrences(folder.read("trace.json"), layer), 10) << layer;
}

INSTANTIATE_TEST_SUITE_P(Scale, OneRank, every_device(), ByName{});

TEST(Scale, NamesAStraggler) {
  const Outcome outcome = run_program(Scratch(), {"tests/rank_scenarios", "straggler"}, {.ranks = 3});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_TRUE(contains(outcome.out, "Straggler among 3 ranks: rank 1 on"));
  EXPECT_EQ(find_straggler({{"a", 10}, {"b", 11}, {"c", 10.5}}), -1);
}

TEST(Scale, RefusesBadOptionsOnce) {
  const SampleJob folder;
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"--ranks", "1,two"}, "'two'"},
      {{"--ranks", "0"}, "'0'"},
      {{"--emulate", "1"}, "--emulate is 1"},
      {{"--emulate", "8", "--ranks", "2"}, "without --ranks"},
      {{"--hostfile", "hosts"}, "need --ranks"},
      {{"--ranks", "2", "--hostfile", "absent"}, "cannot read absent"},
      {{"--ranks", "2", "--set", "train.link=nvlnk"}, "did you mean 'nvlink'"},
      {{"--trace", "absent/trace.json"}, "cannot write absent/trace.json"}};
  for (auto [words, message] : cases) {
    words.insert(words.begin(), {"scale", "job.yaml"});
    EXPECT_TRUE(failed_once(run_lockstep(folder, words), kBadInput, {message}));
  }
}

using EmulatedLink = BackendTest;

TEST_P(EmulatedLink, HoldsAStepForTheStatedTime) {
  const Outcome outcome = run_lockstep(
      SampleJob(),
      {"scale", "job.yaml", "--emulate", "8", "--json", "--set", "train.link={latency_us: 5000, gb_per_s: 1}"},
      {1, backend()});
  ASSERT_TRUE(succeeded(outcome));
  const auto point = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(point["emulated"], true);
  EXPECT_GE(point["step_ms"], 5);
  EXPECT_GE(point["communication_ms"], 5);
  EXPECT_NEAR(point["predicted_ms"], 5, point["alone_ms"].get<double>() * 2 + 0.1);
}

INSTANTIATE_TEST_SUITE_P(Scale, EmulatedLink, every_device(), ByName{});

// Zeros, with a count of the reads of each example.
class CountingColumn : public Column {
 public:
  explicit CountingColumn(int examples) : Column({"counted", {examples, 2}}), reads(examples) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t example = first; example < first + count; ++example) ++reads[example];
    std::memset(out, 0, count * example_bytes());
  }

  mutable std::vector<std::atomic<int>> reads;
};

TEST(StreamedData, IsReadOnlyByTheRankThatNeedsIt) {
  constexpr int kRanks = 3, kBatch = 9, kSteps = 20;
  const auto column = std::make_shared<CountingColumn>(kBatch * kSteps);
  for (int rank = 0; rank < kRanks; ++rank) {
    Loader loader(*kCpu.rank().device, {.input = column},
                  Sharding::of(column->examples(), kBatch, rank, kRanks, 0, true, 1), false);
    loader.source_of(column);
    loader.load();
    loader.seek(0);
    for (int step = Prefetcher::kStages - 1; step < kSteps; ++step) loader.feed([] {});  // the rest is read ahead
    kCpu.rank().device->finish();
  }
  EXPECT_EQ(std::ranges::count_if(column->reads, [](const auto& reads) { return reads == 1; }), kBatch * kSteps);
}

// The limit counts all memory of a rank's own, but not a file's pages, which ranks share and the system can drop.
TEST(StreamedData, TrainsWhenItIsLargerThanARanksMemory) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer needs more than the limit";
#endif
  constexpr int kExamples = 1 << 16, kBytesEach = 1 << 14;
  const SampleJob folder;
  const auto input = folder.write(
      "x.npy",
      npy_file(fmt::format("'descr': '|u1', 'fortran_order': False, 'shape': ({}, {}), ", kExamples, kBytesEach), ""));
  std::filesystem::resize_file(input, std::filesystem::file_size(input) + size_t{kExamples} * kBytesEach);
  folder.write_array("y.npy", {kExamples}, class_array(kExamples, 3)->values(0, kExamples));
  folder.edit("  valid: {input: x.npy, target: y.npy}\n", "");
  folder.edit("epochs: 2", "steps: 20");
  const Outcome outcome =
      run_lockstep(folder, {"train", "job.yaml", "--out", "run"},
                   {.ranks = 2, .around_rank = "prlimit --data=800000000 env OPENBLAS_NUM_THREADS=1"});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_EQ(read_trained(folder / "run").metrics.at("step").back(), 20);
}

}  // namespace
}  // namespace lockstep::test
