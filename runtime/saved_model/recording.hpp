// Finds out how a graph follows the batch and the steps, by tracing it at several sizes.
#pragma once

#include <functional>

#include "runtime/saved_model/saved_graph.hpp"

namespace lockstep {

// A graph that holds up to so many steps is taken to hold for any number.
constexpr int64_t kMostStepsTried = 1 << 16;

// Adds inputs of those sizes and the operations on them, and returns the outputs. An output may be empty.
using Tracer = std::function<std::vector<Value>(Graph&, const Sizes&)>;

// The result takes the steps of the `trained` axes, and the numbers around them for which tracing gives the same
// operations. Refuses, by their layer's name, operations that change with the batch in more than their sizes.
SavedGraph record_graph(const GraphOptions& options, const std::vector<StepAxis>& trained, const Tracer& trace);

// Of a batch [batch, steps, features]; 0 for any other.
int64_t steps_in(const Shape& batch);
// `batch` with other sizes. The `steps` count only if it has any.
Spec resized(Spec batch, int64_t examples, int64_t steps);

// Replaces the composites that are not `is_known` by their decompositions, at any depth.
void decompose_unknown(Graph& graph, const std::function<bool(const Operation&)>& is_known);
// Such as "layer 2 (dense)", for messages.
std::string place_of(const std::string& layer);

}  // namespace lockstep
