#pragma once

#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {

// A folder as a user would have it: job.yaml, x.npy [20, 4] and y.npy [20] with three classes.
class SampleJob : public Scratch {
 public:
  static constexpr int kExamples = 20, kFeatures = 4, kClasses = 3;

  SampleJob() {
    write_array("x.npy", {kExamples, kFeatures}, inputs());
    write_array("y.npy", {kExamples}, labels());
    write("job.yaml",
          "data:\n"
          "  train: {input: x.npy, target: y.npy}\n"
          "  valid: {input: x.npy, target: y.npy}\n"
          "model:\n"
          "  - dense: {units: 8}\n"
          "  - relu\n"
          "  - dense: {units: 3}\n"
          "loss: softmax_cross_entropy\n"
          "optimizer: {adam: {lr: 0.01}}\n"
          "train: {batch: 8, epochs: 2}\n");
  }

  static std::vector<float> inputs() { return normal_array({kExamples, kFeatures})->values(0, kExamples); }
  static std::vector<float> labels() { return class_array(kExamples, kClasses)->values(0, kExamples); }

  // Replaces the first `before` in job.yaml.
  void edit(const std::string& before, const std::string& after) const {
    std::string text = read("job.yaml");
    write("job.yaml", text.replace(text.find(before), before.size(), after));
  }
};

}  // namespace lockstep::test
