#pragma once

#include <array>
#include <optional>

#include "runtime/data/labels.hpp"
#include "runtime/formats/table_reader.hpp"

namespace lockstep {

using RoleColumns = std::array<std::vector<size_t>, kRoles.size()>;

// What rows leave behind besides their numbers.
struct Tally {
  LabelCodes codes;
  int64_t faults = 0;  // cells that were filled, or rows that were dropped
  std::string first_fault;
};

// Turns a table's rows into a number for each column that a role takes. A label's number is its code.
class RowParser {
 public:
  RowParser(const TableLayout& layout, const RoleColumns& roles, const Missing& missing, bool has_classes);

  size_t width() const { return columns_.size(); }
  std::optional<size_t> label_place() const { return label_at_ < width() ? std::optional(label_at_) : std::nullopt; }

  // Reads the rest of `table` into the start of `storage`, and returns that part.
  std::span<double> parse(TableReader& table, Tally& tally, std::vector<double>& storage) const;
  // Of the faults, if there are any.
  Names notes(const Tally& tally) const;

 private:
  // False if the row is dropped.
  bool read_row(const TableReader& table, Tally& tally, double* row) const;
  int label_code(const TableReader& table, LabelCodes& codes) const;
  void note_fault(const TableReader& table, Tally& tally, size_t index) const;

  Missing missing_;
  bool has_classes_;
  std::vector<size_t> columns_;
  size_t inputs_, label_at_ = SIZE_MAX;
};

}  // namespace lockstep
