#include "tests/recovery/runs.hpp"

#include <cstdlib>

namespace lockstep::test {

namespace fs = std::filesystem;

const char* const kDenseJob = R"(
data:
  train: {input: x.npy, target: y.npy}
  valid: {input: {random: normal, shape: [21, 6]}, target: {random: integers, below: 3, shape: [21]}}
model: [dense: {units: 10}, tanh, dropout: {rate: 0.3}, dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 0.01}}
train: {batch: 8, epochs: 4, log_every: 1}
)";

const char* const kConvolutionJob = R"(
data:
  train: {input: {random: normal, shape: [37, 3, 8, 8]}, target: y.npy}
  valid: {input: {random: normal, shape: [9, 3, 8, 8]}, target: {random: integers, below: 3, shape: [9]}}
model: [conv2d: {channels: 8, kernel: 3}, tanh, conv2d: {channels: 5, kernel: 3}, dropout: {rate: 0.2}, flatten,
        dense: {units: 3}]
loss: softmax_cross_entropy
optimizer: {sgd: {lr: 0.05, momentum: 0.9}}
schedule: {cosine: {warmup: 3}}
train: {batch: 8, epochs: 4, log_every: 1}
)";

const char* const kStatefulJob = R"(
data:
  train: {text: text.txt, tokens: words, steps: 4}
model: [embedding: {units: 6}, lstm: {units: 10, stateful: true}, dropout: {rate: 0.2}, dense]
loss: softmax_cross_entropy
optimizer: {rmsprop: {lr: 0.01, momentum: 0.5, centered: true}}
train: {batch: 5, epochs: 4, log_every: 1}
)";

Overrides operator+(Overrides first, const Overrides& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Runs::Runs(const std::string& job, Launch how) : launch(std::move(how)) {
  constexpr int kExamples = 37;
  write("job.yaml", job);
  write_array("x.npy", {kExamples, 6}, normal_array({kExamples, 6})->values(0, kExamples));
  write_array("y.npy", {kExamples}, class_array(kExamples, 3)->values(0, kExamples));
  std::string text;
  for (const float word : class_array(95, 7)->values(0, 95)) text += fmt::format("w{} ", word);
  write("text.txt", text);
}

std::vector<std::string> Runs::words(const std::string& run, const Overrides& overrides) const {
  std::vector<std::string> all{"lockstep", "train", "job.yaml", "--out", run, "--device", launch.backend.device_name()};
  for (const std::string& assignment : Overrides{"train.precision=" + launch.backend.precision_name()} + overrides)
    all.insert(all.end(), {"--set", assignment});
  return all;
}

Running Runs::start(const std::string& run, const Overrides& overrides) const {
  return {*this, words(run, overrides), launch};
}

Outcome Runs::train(const std::string& run, const Overrides& overrides) const { return start(run, overrides).wait(); }

std::vector<fs::path> Runs::checkpoints(const std::string& run) const {
  return CheckpointFolder(*this / run / "checkpoints").files();
}

int Runs::saved_step(const std::string& run) const {
  const std::vector<fs::path> files = checkpoints(run);
  return files.empty() ? 0 : std::stoi(files[0].stem().string().substr(std::string("step-").size()));
}

testing::AssertionResult Runs::saves_again(Running& job, const std::string& run) const {
  return job.reaches([&, before = saved_step(run)] { return saved_step(run) > before; });
}

void Runs::copy_unfinished(const std::string& from, const std::string& to, int dropped) const {
  fs::copy(*this / from, *this / to, fs::copy_options::recursive);
  fs::remove(*this / to / "model.safetensors");
  for (int i = 0; i < dropped; ++i) fs::remove(checkpoints(to).at(0));
}

testing::AssertionResult Runs::are_identical(const std::string& run, const std::string& other) const {
  for (const char* file : {"/model.safetensors", "/metrics.jsonl"}) {
    if (read(run + file).empty() || read(run + file) != read(other + file))
      return testing::AssertionFailure() << run << file << " differs from " << other << file;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Runs::resumes_exactly(const std::string& run) const {
  const int saved = saved_step(run);
  const Overrides to_the_end{fmt::format("train.steps={}", saved + 7)};
  Running unbroken = start("unbroken", to_the_end);
  const Outcome resumed = train(run, to_the_end);
  for (const Outcome& outcome : {resumed, unbroken.wait()}) {
    if (auto result = succeeded(outcome); !result) return result;
  }
  if (auto result = contains(resumed.out, fmt::format("checkpoint of step {}", saved)); !result) return result;
  return are_identical(run, "unbroken");
}

bool may_unshare(const std::string& options) {
  return std::system(fmt::format("unshare {} true 2>/dev/null", options).c_str()) == 0;
}

}  // namespace lockstep::test
