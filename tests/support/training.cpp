#include "tests/support/training.hpp"

#include <nlohmann/json.hpp>

#include <fstream>

#include "runtime/train/step/plan.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

Precision precision_of(const Backend& backend) { return backend.is_bf16() ? Precision::bf16 : Precision::fp32; }

}  // namespace

Trained read_trained(const std::filesystem::path& folder) {
  Trained trained{read_safetensors(folder / "model.safetensors"), {}};
  std::ifstream lines(folder / "metrics.jsonl");
  for (std::string line; std::getline(lines, line);) {
    const auto record = nlohmann::json::parse(line);
    for (const auto& item : record.items())
      trained.metrics[item.key()].push_back(item.value().is_null() ? NAN : item.value().get<float>());
  }
  return trained;
}

Job load_job(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  return read_job(file, overrides);
}

Trained train_on(const Backend& backend, Job job) {
  const Scratch folder;
  job.settings.precision = precision_of(backend);
  job.settings.log_every = 1;
  train(backend.rank(), job, folder / "run");
  return read_trained(folder / "run");
}

NamedTensors initial_weights(Job job) {
  job.optimizer = {.lr = 0};
  job.settings.epochs = 0;
  job.settings.steps = 1;
  return train_on(kCpu, job).weights;
}

std::vector<float> predict_on(const Backend& backend, Job job, const NamedTensors& weights, const DataSet& set) {
  const Scratch folder;
  job.settings.precision = precision_of(backend);
  job.settings.init_file = folder / "weights.safetensors";
  write_safetensors(job.settings.init_file, weights);
  predict(backend.rank(), job, {.input = set.input, .length = set.length}, folder / "outputs.npy");
  return read_array(folder / "outputs.npy").values;
}

void plan_for(std::unique_ptr<Device> device, const Job& job) {
  const Rank rank(lone_world(), std::move(device), nullptr);
  const Plan plan(rank, job);
}

HostTensor read_array(const std::filesystem::path& path) {
  const ColumnPtr column = open_array(path);
  return {column->format().shape, column->values(0, column->examples())};
}

ColumnPtr normal_array(const Shape& shape, unsigned seed) { return random_array(shape, Distribution::normal, 0, seed); }

ColumnPtr class_array(int examples, int classes) {
  return random_array({examples}, Distribution::integers, classes, 0);
}

}  // namespace lockstep::test
