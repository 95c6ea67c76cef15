// Finds each role's columns or arrays in one file.
#pragma once

#include <algorithm>

#include "runtime/data/tables/table_file.hpp"

namespace lockstep {

// Opens the roles of `source` whose `files` hold `file`. The first input fixes the schema's features.
Piece open_piece(const std::filesystem::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store);

// What one input or one head takes from a file, or all of a set without names.
struct FileUse {
  Source source;
  Schema* schema;
};

// The same for several parts, a piece for each.
std::vector<Piece> open_pieces(const std::filesystem::path& file, const std::vector<FileUse>& uses,
                               const ReadOptions& options, HostStore& store);

// The same for each kind of file.
std::vector<Piece> open_table_pieces(const std::filesystem::path& file, const std::vector<FileUse>& uses,
                                     const ReadOptions& options, HostStore& store);
std::vector<Piece> open_archive_pieces(const std::filesystem::path& file, const std::vector<FileUse>& uses,
                                       const ReadOptions& options, HostStore& store);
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

// Whether the model sees only rows before those of its targets, whose past may then be among its features.
bool sees_only_past(const Windowing& window);

// The table `file`, with the header found as open_pieces finds it.
TableReader open_table(const std::filesystem::path& file, const std::vector<FileUse>& uses, const ReadOptions& options);

}  // namespace lockstep
