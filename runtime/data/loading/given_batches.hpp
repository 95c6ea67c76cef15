// Batches that a program gives one at a time. Programs are planned on a set of stand-in columns, as large as a full
// batch, and each batch is then copied into those.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/batch/cursor.cuh"
#include "runtime/data/loading/batch_shape.hpp"
#include "runtime/data/schema/validation.hpp"

namespace lockstep {

// Holds this rank's examples of the present batch. All that it does not hold reads as `filler`.
class GivenColumn : public Column {
 public:
  GivenColumn(const std::string& role, int most_examples, Shape example, float filler);

  void read(int64_t first, int64_t count, void* out) const override;
  // Of the present global batch.
  int batch_size() const { return batch_size_; }

 private:
  friend class GivenBatches;

  float filler_;
  int batch_size_ = 0;
  int64_t first_held_ = 0;
  int64_t held_elements_ = 1;  // of each example: fewer than planned if the batch has fewer steps
  std::vector<float> held_;
};

// Null unless the set is one of stand-ins.
inline const GivenColumn* given_input(const DataSet& set) {
  return set ? dynamic_cast<const GivenColumn*>(&set.first_input()) : nullptr;
}

class GivenBatches {
 public:
  using Rules = std::vector<std::pair<ColumnPtr, ValueRule>>;

  // For training. `valid_target` is any value that the loss takes.
  GivenBatches(const BatchShape& shape, int most_examples, float valid_target);
  // Without targets and weights.
  GivenBatches(const Shape& input, bool has_lengths, int most_examples);

  DataSet set() const { return {.input = input_, .target = target_, .weight = weight_, .length = length_}; }

  // Makes the `count` examples of `from` that start at `first` the present batch. Reads only this rank's share of
  // them, and refuses what does not fit the plan or the `rules` for set(). Does not communicate.
  void take(const DataSet& from, int first, int count, const Sharding& sharding, const Rules& rules);

 private:
  void check_roles(const DataSet& from) const;

  std::shared_ptr<GivenColumn> input_, target_, weight_, length_;
};

}  // namespace lockstep
