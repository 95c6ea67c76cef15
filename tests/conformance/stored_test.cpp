// Replays what store.py recorded from PyTorch, with the comparisons and the tolerances of check.py.
#include "kernels/system/files.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// Tests run from the repository's root. From anywhere else GoogleTest fails this suite as empty.
const std::filesystem::path kStored = "tests/conformance/stored";

struct Case {
  std::string name;
};

std::vector<Case> stored_cases() {
  std::vector<Case> cases;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(kStored, absent)) {
    if (entry.path().extension() == ".yaml") cases.push_back({entry.path().stem()});
  }
  std::ranges::sort(cases, {}, &Case::name);
  return cases;
}

NamedTensors below(const std::string& prefix, const NamedTensors& all) {
  NamedTensors part;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
  }
  return part;
}

using PyTorch = TableTest<Case>;

TEST_P(PyTorch, GivesTheSameLossesWeightsAndPredictions) {
  const NamedTensors stored = read_safetensors(kStored / (row().name + ".safetensors"));
  const NamedTensors initial = below("initial/", stored);
  const NamedTensors changes = below("change/", stored);
  const Scratch folder;
  for (const auto& [name, array] : below("data/", stored)) folder.write_array(name, array.shape, array.values);
  write_safetensors(folder / "init.safetensors", initial);
  const Job job = load_job(folder.write("job.yaml", read_file(kStored / (row().name + ".yaml"))));

  const Trained trained = train_on(backend(), job);
  const double loss_tolerance = backend().tolerance(2e-4, 2e-2);
  EXPECT_TRUE(is_close(trained.metrics.at("loss"), stored.at("losses").values, loss_tolerance));
  EXPECT_TRUE(is_close({trained.metrics.at("valid_loss").back()}, stored.at("valid_loss").values, loss_tolerance));
  EXPECT_TRUE(is_close(predict_on(backend(), job, trained.weights, job.valid), stored.at("outputs").values,
                       backend().tolerance(1e-3, 5e-2)));

  // A tensor that hardly moves is measured against the one that moves most.
  double largest = 0;
  for (const auto& [name, tensor] : changes) {
    if (occurrences(name, "running") == 0) largest = std::max(largest, norm(tensor.values));
  }
  EXPECT_TRUE(is_close(change(initial, trained.weights), changes, backend().tolerance(2e-3, 2e-1), 1e-2 * largest));
}

INSTANTIATE_TEST_SUITE_P(Conformance, PyTorch, testing::Combine(testing::ValuesIn(stored_cases()), every_backend()),
                         ByName{});

}  // namespace
}  // namespace lockstep::test
