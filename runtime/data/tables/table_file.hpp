#pragma once

#include "runtime/data/tables/row_parser.hpp"
#include "runtime/formats/bytes/host_store.hpp"
#include "runtime/formats/bytes/pipeline.hpp"

namespace lockstep {

// What one file gives to a set.
struct Piece {
  DataSet set{};
  Names labels{};             // if there are any, the target holds indices into them
  Names notes{};              // whatever was left out or filled in
  Paths empty_classes{};      // folders that would be labels if they held images
  bool may_have_gaps = true;  // in its input

  // These have an entry for each row of the file, also where `set` lacks it.
  std::vector<Fate> fates{};  // empty if all are kept
  ColumnPtr series{}, time{};
  bool may_sort = true;  // unless `time` was guessed from its name alone
  Names faults{};        // as Definitions gives them; empty for a file that has no columns

  int examples() const;
  // Of the file.
  int rows() const { return fates.empty() ? examples() : static_cast<int>(fates.size()); }
  // Leaves only those examples, and only the labels and spellings that they have.
  void narrow(const std::vector<int>& kept);
};

// The rows that are examples.
std::vector<int> rows_present(std::span<const Fate> fates, bool keeps_unselected);

// Parses the rest of `table`, once per host, into four bytes for each number that a role takes. Gives a piece for
// each part, which has no columns if the selection leaves no row.
std::vector<Piece> load_table(TableReader& table, const std::vector<TablePart>& parts, const RowRules& rules,
                              HostStore& store, int threads = pipeline_threads());

}  // namespace lockstep
