#pragma once

#include <map>
#include <vector>

#include "runtime/data/validation.hpp"
#include "runtime/train/replica.hpp"

namespace lockstep {

// What a traced model demands of its data.
struct DataRules {
  std::vector<std::pair<ColumnPtr, ValueRule>> columns;
  ColumnPtr lengths;

  // Checks this rank's part of each column, and returns those parts' checksums.
  std::map<ColumnPtr, Checksum> check(const World& world) const;
};

// The graph of one micro-batch: gathered by a loader, taken through the model and, on request, scored.
class Pass {
 public:
  // Takes only the first `width` steps of sequences, unless that is 0.
  Pass(Replica& replica, Loader& loader, bool training, int width = 0);

  Graph& graph() { return graph_; }
  const ModelTrace& trace() const { return trace_; }
  const DataRules& rules() const { return rules_; }
  Value cursor() const { return dealt_.cursor; }
  // In PyTorch's layout.
  const Flow& output() const { return output_; }

  // Returns the weighted loss terms, and sums the batch into `totals`: StepTotals when training, which also takes
  // the ring of `requests`, else it is added to Totals<double>.
  Value score(Value totals, Value requests = {});
  // Whether the score has an accuracy.
  bool has_hits() const { return has_hits_; }
  void advance_cursor();

 private:
  Flow gather_input();
  Value gather_lengths(int steps);
  Value gather_target();

  const Job& job_;
  const Loader& loader_;
  int width_, cut_steps_ = 0;
  Graph graph_;
  Dealt dealt_;
  ModelTrace trace_;
  DataRules rules_;
  Flow output_;
  bool has_hits_ = false;
};

}  // namespace lockstep
