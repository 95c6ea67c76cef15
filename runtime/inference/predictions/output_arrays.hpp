// A model's outputs as the arrays of a file.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/formats/arrays/row_writer.hpp"
#include "runtime/inference/predictor.hpp"

namespace lockstep {

struct OutputChoice {
  bool outputs = true, probabilities = false;
  bool losses = false;                            // of each example, for the heads that the set has targets for
  std::map<std::string, Names> target_columns{};  // by head; they name the outputs of one without classes
};

class OutputArrays {
 public:
  // Collective. The heads in `wide_heads` come in float64.
  OutputArrays(const Rank& rank, const Job& job, const DataSet& set, const OutputChoice& choice,
               const Names& wide_heads);

  // Each head's output, and then the losses.
  const std::vector<OutputArray>& arrays() const { return arrays_; }
  // Collective. As Predictor::run_heads().
  using Take = std::function<void(const std::vector<RowWriter::Rows>&)>;
  void run(const Take& take, const std::function<bool()>& wants_stop);

 private:
  std::vector<double> with_mean(Predictor::Rows rows, int64_t first, size_t head) const;

  const Job& job_;
  ColumnPtr blank_;
  Job on_device_;  // without the means that float32 would blur
  Predictor predictor_;
  std::vector<OutputArray> arrays_;
  size_t skipped_ = 0;  // of the predictor's outputs
};

// Those whose targets float32 would blur.
Names wide_heads_of(const Job& job);

}  // namespace lockstep
