#include "runtime/data/tables/row_calculator.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {

RowCalculator::RowCalculator(const Definitions& definitions, Definitions::Columns wanted) : definitions_(definitions) {
  if (wanted.empty()) return;
  wanted = definitions.with_sources(wanted);
  numbers_.resize(wanted.size());
  results_.resize(definitions.end() + 1);
  const auto address_of = [&](size_t column, const ColumnExpression::Variable& variable) {
    if (definitions.is_defined(column)) return &results_[column];
    if (variable.text) return &tests_.emplace_back(TextTest{column, *variable.text}).holds;
    const size_t place = std::ranges::find(read_, column) - read_.begin();
    if (place == read_.size()) read_.push_back(column);
    return &numbers_[place];
  };
  for (const size_t column : wanted) {
    if (!definitions.is_defined(column)) continue;
    const ColumnExpression& expression = definitions.expression(column);
    std::vector<double*> addresses;
    for (const size_t operand : definitions.operands(column))
      addresses.push_back(address_of(operand, expression.variables()[addresses.size()]));
    steps_.emplace_back(column, ColumnExpression::Evaluator(expression, addresses));
  }
}

void RowCalculator::run(const TableReader& table) {
  if (!table.numbers(read_, numbers_.data())) {
    for (size_t i = 0; i < read_.size(); ++i) {
      if (std::isnan(numbers_[i])) numbers_[i] = parse_date(table.text(read_[i]));
    }
  }
  for (TextTest& test : tests_) test.holds = table.text(test.column) == test.text ? 1 : 0;
  for (const auto& [column, evaluate] : steps_) results_[column] = evaluate();
}

std::optional<size_t> RowCalculator::gap_behind(size_t column) const {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (std::isnan(numbers_[i]) && definitions_.with_sources({column}).contains(read_[i])) return read_[i];
  }
  return std::nullopt;
}

}  // namespace lockstep
