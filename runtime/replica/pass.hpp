#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/replica/example_trace.hpp"
#include "runtime/replica/head_pass.hpp"

namespace lockstep {

// Whether a batch may lose the steps that none of its sequences reaches.
bool may_cut_padding(const Job& job, const DataSet& set);

// The graph of one micro-batch: gathered by a loader, taken through the model and, on request, scored.
class Pass {
 public:
  enum class Purpose {
    training,
    inference,
    counting,  // of the heads' terms, so the inputs' values are not read
  };

  // Takes only the first `width` steps of ragged sequences, unless that is 0.
  Pass(Replica& replica, Loader& loader, Purpose purpose, int width = 0);

  KernelGraph& kernels() { return batch_.kernels; }
  const ModelTrace& trace() const { return trace_; }
  const DataRules& rules() const { return batch_.rules; }
  Buffer cursor() const { return batch_.slots.cursor; }
  // In the order of the job's.
  std::deque<HeadPass>& heads() { return heads_; }

  // Room for count().
  static std::shared_ptr<Region> region_for_counts(const Job& job);
  // Adds this micro-batch's terms and weights to those of its step, for each head.
  void count(const std::shared_ptr<Region>& counts);

  struct StepScore {
    std::vector<Buffer> terms;  // whose sum is differentiated
    Buffer totals;              // StepTotals
  };
  // A lone head's terms are divided at the end of the step. With several, each is divided now, by the `counts` of the
  // whole step on all ranks. `requests` is the ring of Requests.
  StepScore score_step(Buffer requests, const std::shared_ptr<Region>& counts);
  void advance_cursor();

 private:
  Flow gather_input(const std::string& name);
  Value gather_lengths(const ColumnPtr& column, int steps);

  BatchGraph batch_;
  const Job& job_;
  Purpose purpose_;
  int width_;
  ModelTrace trace_;
  std::map<ColumnPtr, Value> lengths_;
  std::map<int, Value> full_lengths_;  // by steps
  std::deque<HeadPass> heads_;
};

}  // namespace lockstep
