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
};

// Parses the rest of `table`, once per host, into four bytes for each number that a role takes.
Piece load_table(TableReader& table, const RoleColumns& columns, const CellRules& rules, HostStore& store,
                 int threads = pipeline_threads());

}  // namespace lockstep
