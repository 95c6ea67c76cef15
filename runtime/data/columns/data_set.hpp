#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "runtime/data/columns/column.hpp"

namespace lockstep {

struct NamedInput {
  std::string name;
  ColumnPtr values, length{};
  bool has_moved_steps = false, has_gaps = false;  // as in DataSet
};

struct NamedTarget {
  std::string name;  // of its head
  ColumnPtr values;
  ColumnPtr weight{};  // by default the set's
};

// Columns that match example for example. A lone input or target needs no name, and then answers to any.
// Code that deals with one input or one head takes that part() of the set, and so need not know of names.
struct DataSet {
  ColumnPtr input{}, target{}, weight{}, length{};
  bool has_moved_steps = false;        // whether gaps between valid steps were closed
  bool has_gaps = false;               // whether a NaN in the input may still wait for the training set's mean
  std::vector<NamedInput> inputs{};    // in place of `input` and `length`
  std::vector<NamedTarget> targets{};  // in place of `target`
  // These two stay on the host, so they are none of the roles() and columns(), and no part() has them.
  ColumnPtr fold{};   // [N]: read_exact() gives the key_of() the value that decides each example's fold
  ColumnPtr blank{};  // [N]: 1 for an example that only holds its row's place among predictions

  explicit operator bool() const { return input || !inputs.empty(); }
  const Column& first_input() const { return inputs.empty() ? *input : *inputs[0].values; }
  const std::string& name() const { return first_input().name(); }
  int examples() const { return first_input().examples(); }
  bool is_vast() const;

  // The empty name, if they have none.
  std::vector<std::string> input_names() const;
  std::vector<std::string> target_names() const;

  // That input and that head's target and weight, as a set without names. Refuses an input that the set lacks.
  DataSet part(const std::string& input_name, const std::string& head) const;
  DataSet of_input(const std::string& input_name) const;
  // With the input whose steps or pixels the target has, or else the first.
  DataSet of_head(const std::string& head) const;
  // These put a changed part back.
  void set_input(const std::string& input_name, const DataSet& changed);
  void set_head(const std::string& head, const DataSet& changed);
  DataSet without_targets() const;

  // By their keys in a job file, such as weight or inputs.tracks. Null for those that the set lacks.
  std::vector<std::pair<std::string, ColumnPtr>> roles() const;
  std::vector<ColumnPtr> columns() const;
  // With each column replaced. One that has several roles is asked for once.
  DataSet transformed(const std::function<ColumnPtr(const ColumnPtr&)>& replace) const;
};

inline constexpr std::array kRoleColumns{&DataSet::input, &DataSet::target, &DataSet::weight, &DataSet::length,
                                         &DataSet::fold};
inline constexpr std::array kRoleNames{"input", "target", "weight", "length", "fold"};
constexpr size_t kModelRoles = 4;  // the first of those, which a model gets

}  // namespace lockstep
