#pragma once

#include <deque>
#include <vector>

#include "runtime/data/expressions/definitions.hpp"
#include "runtime/formats/tables/table_reader.hpp"

namespace lockstep {

// Works out defined columns for a table's current row, on one thread.
class RowCalculator {
 public:
  RowCalculator(const Definitions& definitions, Definitions::Columns wanted);
  RowCalculator(const RowCalculator&) = delete;
  RowCalculator& operator=(const RowCalculator&) = delete;

  bool is_idle() const { return steps_.empty(); }
  void run(const TableReader& table);
  // NaN for a gap.
  double operator[](size_t column) const { return results_[column]; }
  // The first of the table's own columns that `column` needs, and that holds no number in this row.
  std::optional<size_t> gap_behind(size_t column) const;

 private:
  struct TextTest {
    size_t column;
    std::string text;
    double holds = 0;
  };

  const Definitions& definitions_;
  std::vector<size_t> read_;     // as numbers
  std::vector<double> numbers_;  // of those
  std::deque<TextTest> tests_;
  std::vector<double> results_;  // by column
  std::vector<std::pair<size_t, ColumnExpression::Evaluator>> steps_;
};

}  // namespace lockstep
