// Batches that a program gives one at a time. Programs are planned on a set of stand-in columns, as large as a full
// batch, and each batch is then copied into those.
#pragma once

#include <functional>
#include <map>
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

  std::string role_;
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

// Refuses a set that does not have exactly the inputs of `planned`.
void check_has_inputs_of(const DataSet& planned, const DataSet& given);

class GivenBatches {
 public:
  using Rules = std::vector<std::pair<ColumnPtr, ValueRule>>;
  using Lengths = std::map<ColumnPtr, ColumnPtr>;  // of those columns that are padded

  // For training. `valid_target` gives any value that the loss of that head takes.
  GivenBatches(const BatchShape& shape, int most_examples,
               const std::function<float(const std::string&)>& valid_target);
  // For inputs like those of `like`, without targets and weights.
  GivenBatches(const DataSet& like, int most_examples);

  const DataSet& set() const { return set_; }

  // Makes the `count` examples of `from` that start at `first` the present batch. Reads only this rank's share of
  // them, and refuses what does not fit the plan or the `rules` for set(). Does not communicate.
  void take(const DataSet& from, int first, int count, const Sharding& sharding, const Rules& rules,
            const Lengths& lengths);

 private:
  class Batch;

  ColumnPtr stand_in(const char* role, const std::string& name, const Shape& example, float filler);
  void add_input(const InputShape& input);
  void check_roles(const DataSet& from) const;

  int most_examples_;
  DataSet set_;
  std::map<ColumnPtr, GivenColumn*> columns_;  // those of `set_`, to write to
};

}  // namespace lockstep
