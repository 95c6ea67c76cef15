#pragma once

#include <vector>

#include "layers/graph/graph.hpp"

namespace lockstep {

// For each value of the graph, whether what it holds at padded steps can reach one of `outputs`. Where it cannot, a
// form need not put zeros there, which would cost a runtime several passes over the tensor.
std::vector<bool> padding_that_is_read(const Graph& graph, const std::vector<Value>& outputs);

// Whether the operation has lengths, and they are those that the model was given.
bool has_given_lengths(const Operation& op);

}  // namespace lockstep
