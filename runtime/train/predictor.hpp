#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "runtime/formats/row_writer.hpp"
#include "runtime/program/program.hpp"
#include "runtime/train/replica.hpp"

namespace lockstep {

// Computes the model's output for each example of a set, with the weights that the job starts from.
class Predictor {
 public:
  // Collective. Only the job's model, loss, settings and scaling matter; it must outlive the predictor.
  Predictor(const Rank& rank, const Job& job, const DataSet& set, bool probabilities);

  // The number of examples first.
  const Shape& shape() const { return shape_; }
  // Collective. Hands the root whole examples, in input order. Padded steps are 0.
  void run(const std::function<void(std::span<const float>)>& take);

 private:
  std::vector<float> compute_share();

  Replica replica_;
  std::unique_ptr<Loader> loader_;
  Shape shape_;
  Spec batch_;
  std::shared_ptr<Region> output_;
  std::unique_ptr<Program> program_;
};

// Collective. Writes those outputs to a .npy or .csv file. The latter also names image files.
void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities = false, KeptColumns kept = {});

}  // namespace lockstep
