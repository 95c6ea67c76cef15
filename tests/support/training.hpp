// The tests' one way to the library's entry points for whole jobs.
#pragma once

#include <lockstep/lockstep.hpp>

#include <map>
#include <string>
#include <vector>

#include "tests/support/backend.hpp"

namespace lockstep::test {

// What a finished run left in its folder.
struct Trained {
  NamedTensors weights;
  std::map<std::string, std::vector<float>> metrics;  // each key's values in order; null becomes NaN
};
Trained read_trained(const std::filesystem::path& folder);

Job load_job(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});

// In the back end's precision, with every step logged.
Trained train_on(const Backend& backend, Job job);
NamedTensors initial_weights(Job job);
std::vector<float> predict_on(const Backend& backend, Job job, const NamedTensors& weights, const DataSet& set);

// Plans `job` for `device` without starting it.
void plan_for(std::unique_ptr<Device> device, const Job& job);

HostTensor read_array(const std::filesystem::path& path);
ColumnPtr normal_array(const Shape& shape, unsigned seed = 1);
ColumnPtr class_array(int examples, int classes);

}  // namespace lockstep::test
