// Writes a model's outputs for a set to a .npy, .npz or .csv file.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/inference/predictions/output_arrays.hpp"

namespace lockstep {

struct PredictionFile {
  std::filesystem::path path;
  OutputChoice choice{};
  KeptColumns kept{};  // on the root. A .csv file also names image files
  std::function<bool()> wants_stop{};

  // Both are collective. Only the root gets a writer.
  std::unique_ptr<RowWriter> open(const World& world, const DataSet& set, const std::vector<OutputArray>& arrays) const;
  static void commit(const World& world, RowWriter* writer);
};

// Collective.
void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities = false);
void write_predictions(const Rank& rank, const Job& job, const DataSet& set, const PredictionFile& file);

}  // namespace lockstep
