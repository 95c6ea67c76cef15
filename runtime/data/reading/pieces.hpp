// Finds each role's columns or arrays in one file.
#pragma once

#include <algorithm>

#include "runtime/data/tables/table_file.hpp"

namespace lockstep {

// Opens the roles of `source` whose `files` hold `file`. The first input fixes the schema's features.
Piece open_piece(const std::filesystem::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store);

// The same for each kind of file.
Piece open_table_piece(const std::filesystem::path& file, const Source& source, const ReadOptions& options,
                       Schema& schema, HostStore& store);
Piece open_archive_piece(const std::filesystem::path& file, const Source& source, Schema& schema, HostStore& store);
Piece open_array_piece(const std::filesystem::path& file, const Source& source, const Schema& schema);

template <class Items, class Item>
bool has(const Items& items, const Item& item) {
  return std::ranges::find(items, item) != items.end();
}

// That input and its length alone, as a source without names.
Source source_of_input(const Source& source, const std::string& name);

// Whether that role of `source` is read from `file`.
bool takes(const Source& source, size_t role, const std::filesystem::path& file);

// For each feature, the one of `names` that is likest it, or "" if there is none.
Names match_features(const Names& names, const Names& trained);
// The same features in another order take the order of training.
Names in_training_order(const Names& names, const Names& trained);

// The table `file`, with the header found as open_piece finds it.
TableReader open_table(const std::filesystem::path& file, const Source& source, const Dialect& dialect,
                       const Schema& schema);

}  // namespace lockstep
