#pragma once

#include <array>

#include "runtime/data/source.hpp"
#include "runtime/formats/host_store.hpp"
#include "runtime/formats/table_reader.hpp"

namespace lockstep {

// What one file gives to a set.
struct Piece {
  DataSet set{};
  Names labels{};  // if there are any, the target holds indices into them
  Names notes{};   // whatever was left out or filled in
};

using RoleColumns = std::array<std::vector<size_t>, kRoles.size()>;

// Parses the rest of `table`, once per host, into four bytes for each number that a role takes.
Piece load_table(TableReader& table, const RoleColumns& columns, const Missing& missing, bool has_classes,
                 HostStore& store);

}  // namespace lockstep
