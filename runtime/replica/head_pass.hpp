#pragma once

#include <optional>
#include <string>

#include "runtime/replica/batch_graph.hpp"

namespace lockstep {

// One head's part of a micro-batch: from the model's output to its loss, or to what the user gets.
class HeadPass {
 public:
  // Before the model is lowered. `inputs` are the model's.
  HeadPass(BatchGraph& batch, Head head, Flow output, const Flows& inputs);

  const Head& head() const { return head_; }
  const Schema& schema() const { return batch_.replica.job.schema.of_head(head_.name); }
  // The head's target and weight, with the input whose steps it has.
  const DataSet& set() const { return set_; }

  // As the loss takes it: standardised as the targets are, and with an image's channels last.
  const Flow& output() const { return output_; }
  Buffer float_output();
  // The output's lengths as float32 [slots, 1].
  Buffer float_lengths();
  // The output's rows for each example, before any padding was cut.
  int64_t rows_each() const;
  bool has_pixel_rows() const { return has_pixel_rows_; }
  // What the user gets: float32 in the targets' unit and in PyTorch's layout, with zeros at padded steps.
  Buffer predictions(bool probabilities);
  // [slots, 1]: the unweighted mean of each example's valid terms, in the targets' unit. NaN if it has none.
  Buffer example_losses();

  // See CountTerms.
  void count(Buffer counts);

  struct Sums {
    Buffer totals;           // in the targets' unit: StepTotals if there are `requests`, else Totals<double> to add to
    Buffer requests{};       // the ring
    Buffer scaled_totals{};  // Totals<double> of the terms themselves
    Buffer counts{};         // of all heads and ranks, if the terms are to be divided now
    int index = 0;           // of this head among those
  };
  // Returns the weighted terms of the loss. In training they include the head's scale.
  Buffer score(const Sums& sums);

  // These hold after score().
  bool has_hits() const { return has_hits_; }
  // The class whose rows are left out, if the targets may have it.
  std::optional<float> ignored_class() const { return ignored_class_; }

 private:
  // `counted` and `weight` are [..., 1], shaped as the output's rows.
  struct Labels {
    Value target;
    Buffer counted, weight;
    // For mixed examples whose targets are scored one after the other: the partner's, and each one's part of `weight`.
    Value partner_target{}, own_weight{}, partner_weight{};
  };

  const Labels& labels();
  Labels labels_of(const BatchSlots& slots);
  Labels mixed(const Labels& own, const Labels& partner);
  bool has_image_output() const { return has_pixel_rows_ && rows_each() > 1; }
  Shape example_rows() const;
  Buffer gather_target(const BatchSlots& slots);
  Value gather_weight(const BatchSlots& slots, const Spec& rows);
  Value filled_rows();
  void add_rule(const ColumnPtr& column, ValueRule rule);
  int terms_per_row();
  Score loss_for(Value target, Value weight);

  BatchGraph& batch_;
  Lowering& lower_;
  Head head_;
  Flow output_;
  std::string input_;
  DataSet set_;
  int64_t cut_steps_ = 0;
  bool has_lengths_of_input_ = false, has_hits_ = false, has_pixel_rows_ = false;
  std::optional<float> ignored_class_;
  std::optional<Labels> labels_;
};

}  // namespace lockstep
