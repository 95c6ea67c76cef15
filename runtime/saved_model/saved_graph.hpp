// A graph whose batch and steps are left open. A trace has fixed sizes, but a saved or exported model must take others.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "layers/graph/graph.hpp"

namespace lockstep {

struct Sizes {
  int64_t batch;
  Shape steps{};  // for each of the graph's axes of steps
};

// constant + per_example * batch, and for each axis of steps (per_step + per_row * batch) * steps
struct FreeSize {
  struct Slope {
    int64_t per_step = 0, per_row = 0;

    bool operator==(const Slope&) const = default;
  };

  int64_t constant = 0, per_example = 0;
  std::map<size_t, Slope> slopes{};  // by the axes that it follows

  int64_t at(const Sizes& sizes) const;
  bool is_fixed() const { return per_example == 0 && slopes.empty(); }
  bool operator==(const FreeSize&) const = default;
};
using FreeShape = std::vector<FreeSize>;

constexpr int kNoValue = -1;

// Values are numbered in the order in which operations give them.
struct SavedOperation {
  const OperationKind* kind;
  std::vector<int> operands;
  Attributes attributes;
  std::string layer;
  // The true values of those integers and shapes among the attributes that follow the batch or the steps.
  std::map<std::string, FreeShape, std::less<>> free{};

  Attributes attributes_at(const Sizes& sizes) const;
  // The entries of a shape, or an integer as one entry. Empty for any other attribute, and for one that is absent.
  FreeShape sizes_of(std::string_view attribute) const;
};

// The numbers of steps that a graph takes for some of its inputs.
struct StepAxis {
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

  int64_t least, most;
  size_t input = 0;  // the first that has this axis, counted among the operations named "input"

  bool is_free() const { return least < most; }
};

// For each axis.
Shape least_steps(const std::vector<StepAxis>& axes);

struct SavedGraph {
  GraphOptions options;
  std::vector<SavedOperation> operations{};
  std::vector<int> outputs{};
  std::vector<StepAxis> axes{};
};

// Adds the operations to `graph`, where the shape rules check them, and returns the outputs. `inputs`, if given, stand
// for the operations named "input".
std::vector<Value> replay(const SavedGraph& saved, Graph& graph, const Sizes& sizes,
                          const std::vector<Value>& inputs = {});

}  // namespace lockstep
