#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layers/model/layer.hpp"
#include "runtime/data/columns/data_set.hpp"
#include "runtime/saved_model/saved_graph.hpp"

namespace lockstep {

// A model's inputs, for tracing it at several sizes. Sequences that the model joins step by step share an axis of
// steps, and each other has its own.
class ModelInputs {
 public:
  struct Input {
    std::string name;
    Spec batch;                    // of one example
    std::optional<size_t> axis{};  // of its steps
  };

  // Those of `set`, on their way to the `heads`.
  ModelInputs(const Layer& model, const DataSet& set, const std::vector<std::string>& heads, DType type);

  // In the order of the set.
  const std::vector<Input>& all() const { return inputs_; }
  // Each takes only the steps that the set has.
  const std::vector<StepAxis>& axes() const { return axes_; }
  // Adds each input's values and, if those are sequences, then their lengths.
  Flows add_to(Graph& graph, const Sizes& sizes) const;

 private:
  // Sequences with the same label get one axis.
  void assign_axes(const std::vector<size_t>& labels);
  std::vector<size_t> labels_by_joins(const Layer& model, const std::vector<std::string>& heads, DType type) const;

  std::vector<Input> inputs_;
  std::vector<StepAxis> axes_;
};

}  // namespace lockstep
