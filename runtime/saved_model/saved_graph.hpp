// A graph whose batch and steps are left open. A trace has fixed sizes, but a saved or exported model must take others.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "layers/graph/graph.hpp"

namespace lockstep {

struct Sizes {
  int64_t batch, steps;  // without sequences, the steps are 0
};

// constant + per_example * batch + per_step * steps + per_row * batch * steps
struct FreeSize {
  int64_t constant = 0, per_example = 0, per_step = 0, per_row = 0;

  int64_t at(Sizes sizes) const {
    return constant + per_example * sizes.batch + (per_step + per_row * sizes.batch) * sizes.steps;
  }
  bool is_fixed() const { return *this == FreeSize{constant}; }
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

  Attributes attributes_at(Sizes sizes) const;
  // The entries of a shape, or an integer as one entry. Empty for any other attribute, and for one that is absent.
  FreeShape sizes_of(std::string_view attribute) const;
};

struct SavedGraph {
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

  GraphOptions options;
  std::vector<SavedOperation> operations{};
  std::vector<int> outputs{};
  int64_t least_steps = 0, most_steps = 0;

  bool has_free_steps() const { return least_steps < most_steps; }
};

// Adds the operations to `graph`, where the shape rules check them, and returns the outputs. `inputs`, if given, stand
// for the operations named "input".
std::vector<Value> replay(const SavedGraph& saved, Graph& graph, Sizes sizes, const std::vector<Value>& inputs = {});

}  // namespace lockstep
