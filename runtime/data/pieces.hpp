// Finds each role's columns or arrays in one file.
#pragma once

#include "runtime/data/table_file.hpp"

namespace lockstep {

// Opens the roles of `source` whose `files` hold `file`. The first input fixes the schema's features.
Piece open_piece(const std::filesystem::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store);

// The table `file`, with the header found as open_piece finds it.
TableReader open_table(const std::filesystem::path& file, const Source& source, const Dialect& dialect,
                       const Schema& schema);

}  // namespace lockstep
