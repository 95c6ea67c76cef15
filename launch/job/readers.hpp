// One reader for each top-level key of a job file.
#pragma once

#include <variant>

#include "launch/job/section.hpp"
#include "runtime/train/job.hpp"

namespace lockstep {

// The data's files, opened. A corpus is cut into examples only once the model and the batch are known.
class OpenedData {
 public:
  explicit OpenedData(const Entry& entry);
  const std::shared_ptr<const Vocabulary>& vocabulary() const { return vocabulary_; }
  void hand_to(Job& job) const;

 private:
  using Set = std::variant<DataSet, Corpus>;
  Set read_set(const Entry& entry);
  Corpus read_corpus(const Entry& entry);

  std::shared_ptr<const Vocabulary> vocabulary_;
  int steps_ = 0;
  unsigned columns_ = 0;  // seeds random data, so that no two columns are alike
  Set train_, valid_, test_;
};

// `vocabulary` is the default for an embedding's `vocab` and a last dense layer's `units`, unless it is 0.
Layer read_model(const Entry& entry, int vocabulary);
Loss read_loss(const Entry& entry);
Optimizer read_optimizer(const Entry& entry);
Schedule read_schedule(const Entry& entry);
TrainSettings read_settings(const Entry& entry, bool is_stateful);

Shape read_shape(const Entry& entry);

}  // namespace lockstep
