#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/data/expressions/expression.hpp"

namespace lockstep {

// A job's definitions and its selection, as one file sees them. They are numbered as further columns, after the
// file's own. One that cannot be worked out from this file is no error until it is needed.
class Definitions {
 public:
  using Columns = std::set<size_t>;
  // The file's column for a variable. Refuses one that the file lacks, or that cannot serve so.
  using Find = std::function<size_t(const ColumnExpression::Variable&)>;

  Definitions() = default;
  Definitions(const ReadOptions& options, size_t file_columns, const Find& find_in_file);

  // Just after the last definition, where the selection is.
  size_t end() const { return first_ + count_; }
  bool is_defined(size_t column) const { return !steps_.empty() && column >= first_; }
  std::optional<size_t> find(const std::string& wanted) const;
  // If there is one that can be worked out.
  std::optional<size_t> selection() const;

  const ColumnExpression& expression(size_t column) const { return step(column).expression; }
  const std::string& name(size_t column) const { return expression(column).definition().name; }
  // The column of each of its variables.
  const std::vector<size_t>& operands(size_t column) const { return step(column).operands; }
  // Those columns, and all that they are worked out from.
  Columns with_sources(Columns columns) const;
  // All that its values depend on, beside the file.
  std::string recipe(const Columns& columns) const;

  // Why it cannot be worked out, or "".
  const std::string& fault(size_t column) const { return step(column).fault; }
  // Of each definition, then of the selection.
  Names faults() const;
  // Refuses a column that has a fault, and otherwise returns it.
  size_t checked(size_t column) const;

  // What is no feature by default. `labels` are targets, weights and folds: their sources would give them away, and
  // so would other definitions from those, unless the model sees only the past. Of `lengths` and of the selection, only
  // the definitions are barred.
  Columns barred(const Columns& labels, Columns lengths, bool sees_only_past) const;

 private:
  struct Step {
    ColumnExpression expression;
    std::vector<size_t> operands{};
    std::string fault{};
  };

  const Step& step(size_t column) const { return steps_[column - first_]; }
  size_t find_operand(const ColumnExpression::Variable& variable, const Find& find_in_file) const;

  size_t first_ = 0, count_ = 0;
  std::vector<Step> steps_;
};

// The definitions that those `names` need, in their order.
std::vector<Definition> definitions_behind(const Names& names, const std::vector<Definition>& all);

// For the user, about columns that would be features if they were not barred.
std::string note_on_barred(const std::string& file, const Names& names);

}  // namespace lockstep
