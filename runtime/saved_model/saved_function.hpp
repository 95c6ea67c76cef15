#pragma once

#include <string>
#include <vector>

#include "runtime/saved_model/recording.hpp"

namespace lockstep {

// Code over graph values, such as a model's forward pass. Tracing depends on the graph's options and on the types of
// the inputs, so there is a graph for each such case.
struct SavedFunction {
  std::vector<SavedGraph> graphs{};
  std::string obstacle{};  // why the first case that has no graph could not be recorded

  // Adds a case, or notes its obstacle. A program's own operations are saved as their decompositions.
  void record(const GraphOptions& options, const std::vector<StepAxis>& trained, const Tracer& trace);

  // Replays the graph that fits the inputs, which give the sizes. `what` names the function in errors.
  std::vector<Value> operator()(const std::string& what, const std::vector<Value>& inputs) const;
};

}  // namespace lockstep
