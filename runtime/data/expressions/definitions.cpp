#include "runtime/data/expressions/definitions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// jets.pt also stands for jets/pt.
std::string with_slashes(std::string name) {
  std::ranges::replace(name, '.', '/');
  return name;
}

}  // namespace

Definitions::Definitions(const ReadOptions& options, size_t file_columns, const Find& find_in_file)
    : first_(file_columns) {
  const auto add = [&](const Definition& definition) {
    Step added{ColumnExpression(definition)};
    for (const ColumnExpression::Variable& variable : added.expression.variables()) {
      std::string problem;
      try {
        const size_t operand = added.operands.emplace_back(find_operand(variable, find_in_file));
        if (is_defined(operand)) problem = fault(operand);
      } catch (const InputError& error) {
        problem = fault_in(definition, error.what());
      }
      if (added.fault.empty()) added.fault = problem;
    }
    steps_.push_back(std::move(added));
  };
  for (; count_ < options.definitions.size(); ++count_) add(options.definitions[count_]);
  if (options.selection) add(*options.selection);
}

size_t Definitions::find_operand(const ColumnExpression::Variable& variable, const Find& find_in_file) const {
  const std::string key = with_slashes(variable.name);
  for (const std::string& spelling : {variable.name, key}) {
    const std::optional<size_t> defined = find(spelling);
    if (defined && variable.text) refuse("{} is a number, and cannot be compared with text", shown(variable.name));
    if (defined) return *defined;
  }
  try {
    return find_in_file(variable);
  } catch (const InputError&) {
    if (key == variable.name) throw;
    return find_in_file({key, variable.text});
  }
}

std::optional<size_t> Definitions::find(const std::string& wanted) const {
  for (size_t column = first_; column < end(); ++column) {
    if (name(column) == wanted) return column;
  }
  return std::nullopt;
}

std::optional<size_t> Definitions::selection() const {
  return steps_.size() > count_ && fault(end()).empty() ? std::optional(end()) : std::nullopt;
}

Definitions::Columns Definitions::with_sources(Columns columns) const {
  for (size_t column = first_ + steps_.size(); column-- > first_;) {
    if (columns.contains(column)) columns.insert(operands(column).begin(), operands(column).end());
  }
  return columns;
}

std::string Definitions::recipe(const Columns& columns) const {
  std::string text;
  for (const size_t column : with_sources(columns)) {
    if (is_defined(column))
      text += fmt::format("{}={} of {};", column, expression(column).definition().expression,
                          fmt::join(operands(column), ","));
  }
  return text;
}

Names Definitions::faults() const {
  Names all;
  std::ranges::transform(steps_, std::back_inserter(all), &Step::fault);
  return all;
}

size_t Definitions::checked(size_t column) const {
  if (is_defined(column) && !fault(column).empty()) refuse("{}", fault(column));
  return column;
}

Definitions::Columns Definitions::barred(const Columns& labels, Columns lengths, bool sees_only_past) const {
  const Columns telling = with_sources(labels);
  Columns all = telling;
  const auto tells = [&](size_t column) { return telling.contains(column); };
  for (size_t column = first_; column < end() && !sees_only_past; ++column) {
    if (std::ranges::any_of(with_sources({column}), tells)) all.insert(column);
  }
  if (steps_.size() > count_) lengths.insert(end());
  std::ranges::copy_if(with_sources(lengths), std::inserter(all, all.end()),
                       [&](size_t column) { return is_defined(column); });
  return all;
}

std::vector<Definition> definitions_behind(const Names& names, const std::vector<Definition>& all) {
  ReadOptions options;
  options.definitions = all;
  const Definitions definitions(options, 1, [](const ColumnExpression::Variable&) { return size_t{0}; });
  Definitions::Columns columns;
  for (const std::string& name : names) columns.insert(definitions.find(name).value_or(0));
  std::vector<Definition> needed;
  for (const size_t column : definitions.with_sources(columns)) {
    if (column > 0) needed.push_back(all[column - 1]);
  }
  return needed;
}

std::string note_on_barred(const std::string& file, const Names& names) {
  return fmt::format(
      "{}: the features leave out {}, as tied to a target, a weight, a fold, a length or `select`; list the `input` to "
      "choose otherwise",
      file, listed(names));
}

}  // namespace lockstep
