#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/data/labels/labels.hpp"
#include "runtime/data/tables/row_calculator.hpp"
#include "runtime/formats/tables/table_reader.hpp"

namespace lockstep {

using RoleColumns = std::array<std::vector<size_t>, kRoles.size()>;

// What one input or one head takes from a table, or all of a set without names.
struct TablePart {
  RoleColumns columns{};
  Names classes{};                   // if there are any, a target of one column holds labels
  std::vector<size_t> categories{};  // places among the inputs, in order
  std::vector<size_t> dates{};       // likewise
};

// What a job says of a table's rows.
struct RowRules {
  Missing missing{};
  Definitions definitions{};
  bool keeps_unselected = false;
  std::optional<size_t> series{}, time{};  // columns, for windows
};

// What becomes of a file's row.
enum class Fate : uint8_t { kept, unselected, dropped };

// What rows leave behind besides their numbers.
struct Tally {
  std::vector<LabelCodes> codes;  // for each of the parser's coded places
  int64_t faults = 0;             // cells that were filled, or rows that were dropped
  std::string first_fault;
  // These two cover the rows that are left out, too.
  std::vector<Fate> fates;   // empty if the rules keep all
  std::vector<double> keys;  // row by row, for each of the parser's key columns
};

// Turns a table's rows into a number for each column that a role takes. That of a label or a category is its code.
// Under Missing::Action::mean, gaps stay: as NaN, or as labels such as NA. So they do in unselected rows that are kept.
class RowParser {
 public:
  // `parts` and `rules` must outlive it.
  RowParser(const TableReader& table, const std::vector<TablePart>& parts, const RowRules& rules);

  size_t width() const { return columns_.size(); }
  // Part by part, those of the categories and then that of a label.
  const std::vector<size_t>& coded_places() const { return coded_; }
  // Those of the fold, the series and the time, in any order.
  const std::vector<size_t>& key_columns() const { return keys_; }
  // The defined columns that it needs.
  const Definitions::Columns& worked_out() const { return worked_out_; }
  // For messages.
  std::string column_name(const TableReader& table, size_t column) const;
  Tally new_tally() const;

  // Reads the rest of `table` into the start of `storage`, and returns that part.
  std::span<double> parse(TableReader& table, Tally& tally, std::vector<double>& storage) const;
  // Of the faults, if there are any.
  Names notes(const Tally& tally) const;

 private:
  struct Use {
    bool is_input;
    const Names* classes;
  };
  // The current row.
  struct Row {
    const TableReader& table;
    const RowCalculator& defined;
    Tally& tally;
    double* values;
  };

  bool is_defined(size_t column) const { return rules_.definitions.is_defined(column); }
  void read_keys(const Row& row) const;
  Fate read_row(const Row& row) const;
  // Returns whether none is a gap.
  bool read_values(const Row& row) const;
  // False if the row is dropped.
  bool mend_row(const Row& row) const;

  double date_at(const TableReader& table, size_t place) const;
  bool is_fault(std::string_view label, size_t place) const;
  int code_at(const Row& row, LabelCodes& codes, size_t place) const;
  std::string describe_fault(const Row& row, size_t column) const;
  void note_fault(const Row& row, size_t column, bool is_input) const;

  const RowRules& rules_;
  bool has_format_1_rules_;
  std::optional<size_t> selection_, fold_;
  std::vector<size_t> columns_, keys_;
  std::vector<Use> uses_;                         // of each place
  std::vector<size_t> coded_, dates_, singular_;  // places; the last are those that are coded or defined
  Definitions::Columns worked_out_;
  Names coded_names_;
};

}  // namespace lockstep
