#pragma once

#include <array>
#include <optional>

#include "runtime/data/labels/labels.hpp"
#include "runtime/formats/tables/table_reader.hpp"

namespace lockstep {

using RoleColumns = std::array<std::vector<size_t>, kRoles.size()>;

// What a job says of a table's cells.
struct CellRules {
  Missing missing{};
  Names classes{};                   // if there are any, a target of one column holds labels
  std::vector<size_t> categories{};  // places among the inputs, in order
  std::vector<size_t> dates{};       // likewise
};

// What rows leave behind besides their numbers.
struct Tally {
  std::vector<LabelCodes> codes;  // for each of the parser's coded places
  int64_t faults = 0;             // cells that were filled, or rows that were dropped
  std::string first_fault;
  std::vector<double> keys;  // of each row's fold
};

// Turns a table's rows into a number for each column that a role takes. That of a label or a category is its code.
// Under Missing::Action::mean, gaps stay: as NaN, or as labels such as NA.
class RowParser {
 public:
  RowParser(const TableReader& table, const RoleColumns& roles, CellRules rules);

  size_t width() const { return columns_.size(); }
  // Those of the categories, then that of a label.
  const std::vector<size_t>& coded_places() const { return coded_; }
  Tally new_tally() const;

  // Reads the rest of `table` into the start of `storage`, and returns that part.
  std::span<double> parse(TableReader& table, Tally& tally, std::vector<double>& storage) const;
  // Of the faults, if there are any.
  Names notes(const Tally& tally) const;

 private:
  // Each is false if the row is dropped.
  bool read_row(const TableReader& table, Tally& tally, double* row) const;
  bool mend_row(const TableReader& table, Tally& tally, double* row) const;

  double date_at(const TableReader& table, size_t place) const;
  bool is_fault(std::string_view label, size_t place) const;
  int code_at(const TableReader& table, LabelCodes& codes, size_t place) const;
  void note_fault(const TableReader& table, Tally& tally, size_t place) const;

  CellRules rules_;
  bool has_format_1_rules_;
  std::vector<size_t> columns_, coded_, keys_;
  Names coded_names_;
  size_t inputs_;
};

}  // namespace lockstep
