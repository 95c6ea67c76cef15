#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/compiler/lowering/lowering.hpp"
#include "runtime/data/loading/loader.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/replica/replica.hpp"

namespace lockstep {

// What a traced model demands of its data.
struct DataRules {
  std::vector<std::pair<ColumnPtr, ValueRule>> columns;
  ColumnPtr lengths;

  // Checks this rank's part of each column, and returns those parts' checksums.
  std::map<ColumnPtr, Checksum> check(const World& world) const;
};

// A batch of the set's input as the model takes it. Refuses a shape that no model of its kind takes.
Spec input_batch(const Layer& model, const DataSet& set, int slots, DType type);

// The graph of one micro-batch: gathered by a loader, taken through the model and, on request, scored.
class Pass {
 public:
  // Takes only the first `width` steps of sequences, unless that is 0.
  Pass(Replica& replica, Loader& loader, bool training, int width = 0);

  KernelGraph& kernels() { return kernels_; }
  const ModelTrace& trace() const { return trace_; }
  const DataRules& rules() const { return rules_; }
  Buffer cursor() const { return slots_.cursor; }
  // As the loss takes it: standardised as the targets are, and with an image's channels last.
  const Flow& output() const { return output_; }
  Buffer float_output();
  bool has_pixel_rows() const { return has_pixel_rows_; }
  // What the user gets: float32 in the targets' unit and in PyTorch's layout, with zeros at padded steps.
  Buffer predictions(bool probabilities);
  // The class whose rows are left out, if the targets may have it. After score().
  std::optional<float> ignored_class() const { return ignored_class_; }

  // Returns the weighted loss terms, and sums the batch into `totals`: StepTotals when training, which also takes
  // the ring of `requests`, else it is added to Totals<double>.
  // That sum is in the targets' unit. `scaled_totals`, if given, gets that of the terms themselves.
  Buffer score(Buffer totals, Buffer requests = {}, Buffer scaled_totals = {});
  // Whether the score has an accuracy.
  bool has_hits() const { return has_hits_; }
  void advance_cursor();

 private:
  Flow gather_input();
  Buffer gather_lengths(int steps);
  Buffer gather_target();
  Value filled_rows();

  Replica& replica_;
  const Job& job_;
  Loader& loader_;
  int width_, cut_steps_ = 0;
  KernelGraph kernels_;
  BatchSlots slots_;
  Lowering lower_;
  ModelTrace trace_;
  DataRules rules_;
  Flow output_;
  bool has_hits_ = false, has_pixel_rows_ = false;
  std::optional<float> ignored_class_;
};

}  // namespace lockstep
