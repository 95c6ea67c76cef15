#pragma once

#include <functional>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// The ranks that share a batch. Both collectives work in place on a float32 temporary, which must be written afresh
// in each step. They may be empty for a single rank.
struct Peers {
  int ranks = 1;
  std::function<void(Buffer)> sum{};
  std::function<void(Buffer)> gather{};  // the rows are one equal run for each rank, which keeps its own
};

}  // namespace lockstep
